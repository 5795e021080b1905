import io
import os
import shutil
import tempfile
import unittest
from contextlib import chdir, redirect_stderr
from pathlib import Path
from unittest import mock

from builder.snapshot import interpreter


class KeptInterpreterTest(unittest.TestCase):
    """componentize-py is stood in for here. tests/e2e/authoring runs the real one."""

    def setUp(self) -> None:
        self.enterContext(chdir(self.enterContext(tempfile.TemporaryDirectory())))
        self.enterContext(redirect_stderr(io.StringIO()))
        self.tool = self.enterContext(mock.patch.object(interpreter, "run_tool", side_effect=self.make))

    def make(self, *command: object, **variables: str) -> None:
        output = Path(str(command[-2]).removeprefix("--output="))
        output.touch()
        (output.parent / "files" / "python").mkdir()

    def test_each_world_is_made_once_and_only_the_latest_are_kept(self) -> None:
        first = interpreter.of_world([], False)
        stray = first.with_name(".DS_Store")
        stray.touch()
        os.utime(stray, (0, 0))
        second = interpreter.of_world(["kv"], False)
        os.utime(second, (1, 1))
        self.assertEqual((interpreter.of_world([], False), self.tool.call_count), (first, 2))
        latest = [interpreter.of_world([], True), interpreter.of_world(["http"], False)]
        self.assertEqual(set(first.parent.iterdir()), {stray, first, *latest})

    def test_an_interpreter_that_lacks_a_part_is_made_again(self) -> None:
        folder = interpreter.of_world([], False)
        (folder / "python.wasm").unlink()
        self.assertTrue((interpreter.of_world([], False) / "python.wasm").exists())
        shutil.rmtree(folder / "files")
        self.assertTrue((interpreter.of_world([], False) / "files" / "python").exists())
