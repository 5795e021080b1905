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
