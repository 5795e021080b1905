import tempfile
import unittest
from contextlib import chdir
from pathlib import Path
from unittest import mock

from builder import BuildError, main, project, world
from builder.snapshot import plugin as snapshot


class BuilderTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "plugin.py").write_text("from toolcell import kv, tool  # https://a.test\n")

    def read(self, text: str) -> project.Project:
        (self.folder / "pyproject.toml").write_bytes(text.encode())
        return project.read(self.folder)

    def test_a_project_saved_on_windows_is_read(self) -> None:
        read = self.read('\ufeff[project]\r\nname = "a"\r\nversion = "1"\r\ndependencies = ["b"]\r\n')
        self.assertEqual(read, project.Project({"name": "a", "version": "1", "description": ""}, ["b"]))

    def test_a_wrong_project_says_what_to_write(self) -> None:
        for text, message in (
            ("[project", "not valid TOML"),
            ('[project]\nname = "a"', 'version = "0.1.0"'),
            ('[project]\nname = "a"\nversion = "1"\ndependencies = "b"', "is a list"),
        ):
            self.assertRaisesRegex(BuildError, message, self.read, text)

    def test_only_the_capabilities_in_use_are_imported(self) -> None:
        for name, text in (
            ("helpers/ask.py", "from toolcell import models"),
            ("unrelated.py", "config = 1"),
            (".toolcell-sdk/sdk.py", "from toolcell import config"),
        ):
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)
        self.assertEqual(world.capabilities([self.folder]), ["http", "kv"])

    def capabilities(self, source: str) -> list[str]:
        (self.folder / "plugin.py").write_bytes(source.encode())
        return world.capabilities([self.folder])

    def test_importing_an_http_client_brings_in_http(self) -> None:
        for source in ("import os, requests", "  from httpx import get", "from urllib import parse, request"):
            self.assertEqual(self.capabilities(source), ["http"], source)
        self.assertEqual(self.capabilities("import urllib.parse  # no requests"), [])

    def test_a_module_with_a_common_name_is_found_however_it_is_imported(self) -> None:
        for name in ("tools", "output", "conversation_state"):
            for source in (
                "from toolcell import NAME",
                "from toolcell import need, NAME as other, tool",
                "from toolcell import need, \\\r\n    NAME",
                "from toolcell import (\n    need,  # (why)\n    NAME,\n)",
                "from toolcell.NAME import anything",
                "import toolcell\ntoolcell.NAME.anything()",
                "import os, toolcell as tc\ntc.NAME.anything()",
                "from toolcell import *\nNAME.anything()",
            ):
                self.assertEqual(self.capabilities(source.replace("NAME", name)), [name], source)

    def test_a_common_name_in_prose_or_as_a_variable_imports_nothing(self) -> None:
        for source in (
            "from toolcell import tool\noutput = tools = conversation_state = []\noutput.append(1)",
            "from toolcell import tool  # for tools with output",
            "from toolcell import (\n    tool,  # for tools\n)\nprint(output)",
            '"""Some toolcell tools. Their output is short."""\nimport toolcell as tc\netc.output = 1',
        ):
            self.assertEqual(self.capabilities(source), [], source)

    def test_the_finder_is_exported_only_on_request(self) -> None:
        for exports_finder in (False, True):
            world.write(self.folder / "wit", [], exports_finder)
            text = (self.folder / "wit" / "guest.wit").read_text()
            self.assertEqual("export toolcell:discovery/finder@1.0.0;" in text, exports_finder)

    def exports_tried(self, source: str, has_finder: bool) -> list[bool]:
        """Builds with a stand-in for the step that loads the plugin."""
        tried = []

        def component(about: object, exports_finder: bool, native: object) -> bytes:
            tried.append(exports_finder)
            if exports_finder != has_finder:
                raise snapshot.WrongExports
            return b""

        (self.folder / "plugin.py").write_text(source)
        with chdir(self.folder), mock.patch.object(snapshot, "component", component):
            main._with_the_right_exports({}, [])
        return tried

    def test_a_wrong_guess_at_the_exports_costs_only_a_second_build(self) -> None:
        self.assertEqual(self.exports_tried("from toolcell import tool  # no discovery", False), [False])
        self.assertEqual(self.exports_tried("from toolcell import discovery, need", True), [True])
        self.assertEqual(self.exports_tried("from toolcell import discovery", False), [True, False])
        self.assertEqual(self.exports_tried("import a_package_with_a_finder", True), [False, True])
