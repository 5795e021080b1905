import tempfile
import unittest
from pathlib import Path

from builder import BuildError, project, world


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
