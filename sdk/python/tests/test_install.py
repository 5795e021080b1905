"""Installs with the real pip, from a folder of wheels that the test makes."""

import io
import os
import re
import sys
import sysconfig
import tempfile
import unittest
import zipfile
from contextlib import chdir, redirect_stderr
from pathlib import Path
from unittest import mock

from builder import BuildError, fingerprint, install, main


class InstallTest(unittest.TestCase):
    def setUp(self) -> None:
        self.index = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(chdir(self.enterContext(tempfile.TemporaryDirectory())))
        self.enterContext(mock.patch.dict(os.environ, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(self.index)))
        self.enterContext(mock.patch.object(install, "PYTHON", sys.executable))

    def publish(self, name: str, version: str, needs: str = "", is_native: bool = False) -> None:
        platform = re.sub(r"\W", "_", sysconfig.get_platform())
        tag = f"py3-none-{platform}" if is_native else "py3-none-any"
        with zipfile.ZipFile(self.index / f"{name}-{version}-{tag}.whl", "w") as wheel:
            about = f"{name}-{version}.dist-info"
            requires = f"Requires-Dist: {needs}\n" if needs else ""
            wheel.writestr(
                f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
            )
            wheel.writestr(f"{about}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
            wheel.writestr(f"{name}/__init__.py", "")
            if is_native:
                wheel.writestr(f"{name}/_fast.so", "")
            wheel.writestr(f"{about}/RECORD", "".join(f"{each},,\n" for each in wheel.namelist()))

    def install(self, *requirements: str) -> str:
        with redirect_stderr(io.StringIO()) as said:
            install.dependencies(list(requirements))
        return said.getvalue()

    def test_no_package_falls_back_to_an_older_major_version(self) -> None:
        self.publish("outer", "1.0", needs="inner")
        self.publish("inner", "1.9")
        self.publish("inner", "2.0", is_native=True)
        self.install("outer")
        self.assertEqual(install._installed(), {"outer": "1.0", "inner": "2.0"})
        failure = BuildError("File \"inner/__init__.py\"\nModuleNotFoundError: No module named 'inner._fast'")
        explained = main._with_its_cause(failure, install.native_packages())
        self.assertIn("The native code of inner cannot run", str(explained))

    def test_an_older_minor_version_gets_a_warning_at_every_build(self) -> None:
        self.publish("inner", "1.9")
        self.publish("inner", "1.10", is_native=True)
        for _ in range(2):
            self.assertIn("warning: inner 1.9 is installed, since 1.10", self.install("inner"))

    def test_pydantic_1_comes_only_on_request(self) -> None:
        self.publish("pydantic", "1.10")
        self.publish("pydantic", "2.0", needs="pydantic_core")
        self.publish("pydantic_core", "2.0", is_native=True)
        self.assertRaisesRegex(BuildError, 'pydantic 2.0 cannot run.*"pydantic<2"', self.install, "pydantic")
        self.assertNotIn("warning", self.install("pydantic<2"))
        self.assertEqual(install._installed(), {"pydantic": "1.10"})

    def test_a_package_that_can_never_run_is_named_with_its_replacement(self) -> None:
        self.assertRaisesRegex(BuildError, "pandas cannot run.*Use `csv`", self.install, "Pandas[excel]>=2")

    def test_a_build_is_current_until_anything_but_a_case_changes(self) -> None:
        output = Path("dist/a.wasm")
        for name in ("dist/a.wasm", "data/table.csv", "tests/cases.toml", ".toolcell-build/log"):
            Path(name).parent.mkdir()
            Path(name).write_text("a")
        for changed, is_current in (("tests/cases.toml", True), ("data/table.csv", False), (output, False)):
            fingerprint.record(output, fingerprint.of_inputs(output, []))
            Path(changed).write_text("b")
            self.assertEqual(fingerprint.is_current(output, fingerprint.of_inputs(output, [])), is_current)
