import re
import sys
import unittest
from pathlib import Path
from types import ModuleType
from unittest import mock

SDK = Path(__file__).parent.parent
BLOCKS = re.findall(r"```python\n(.*?)```", (SDK / "README.md").read_text("utf-8"), re.DOTALL)


class ReadmeTest(unittest.TestCase):
    def test_the_first_example_is_the_template(self) -> None:
        self.assertEqual(BLOCKS[0], (SDK / "template" / "plugin.py").read_text("utf-8"))

    def test_the_examples_pass_their_own_assertions(self) -> None:
        self.assertIn("assert ", BLOCKS[-1])
        module = ModuleType("readme")
        with mock.patch.dict(sys.modules, readme=module):
            exec("\n".join(BLOCKS), vars(module))
