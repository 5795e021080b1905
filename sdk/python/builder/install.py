"""Installs componentize-py and the project's dependencies, unless they are current."""

import os
import re
import shutil
import sys
from importlib import metadata
from pathlib import Path

from . import WORK, BuildError, progress, run, tail

COMPONENTIZE_PY = "componentize-py==0.25.1"
# The Python that this componentize-py puts in a component.
GUEST_PYTHON = "3.14"

VENV = WORK / "venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PACKAGES = WORK / "dependencies" / "site-packages"

_OFFLINE = re.compile(r"NewConnectionError|ConnectTimeout|ReadTimeout|ProxyError|SSLError|connection broken")


def toolchain() -> None:
    stamp, wanted = VENV / "installed.txt", f"{COMPONENTIZE_PY} {sys.version}"
    if PYTHON.exists() and _says(stamp, wanted):
        return
    progress(f"Installing {COMPONENTIZE_PY}")
    shutil.rmtree(VENV, ignore_errors=True)
    succeeded, output = run(sys.executable, "-m", "venv", VENV)
    if not succeeded:
        raise BuildError(
            f"Python could not make a virtual environment:\n{tail(output)}\n"
            "It needs its `venv` and `ensurepip` modules. On Debian and Ubuntu: `apt install python3-venv`."
        )
    succeeded, output = _pip("--only-binary=:all:", "--", COMPONENTIZE_PY)
    if not succeeded:
        raise _failure(COMPONENTIZE_PY, output, "Check that pip's index has it for this platform.")
    stamp.write_text(wanted, "utf-8")


def dependencies(requirements: list[str]) -> None:
    stamp, wanted = (PACKAGES.parent / "installed.txt", "\n".join([GUEST_PYTHON, *requirements]))
    # A package in a local folder may have changed under the same name.
    if _says(stamp, wanted) and not re.search(r"(?m)file:|^[./]", wanted):
        return
    shutil.rmtree(PACKAGES.parent, ignore_errors=True)
    PACKAGES.mkdir(parents=True)
    if requirements:
        progress(f"Installing {', '.join(requirements)}")
        common = ("--no-compile", f"--target={PACKAGES}", "--", *requirements)
        pure = ("--only-binary=:all:", "--platform=any", f"--python-version={GUEST_PYTHON}")
        succeeded, output = _pip(*pure, *common)
        if not succeeded and not _OFFLINE.search(output):
            # Some pure packages have no wheel, and some native ones work without their native part.
            succeeded, output = _pip(*common)
        if not succeeded:
            advice = "Check the names and versions in pyproject.toml. Only pure Python can run in a plugin."
            raise _failure("the dependencies", output, advice)
    stamp.write_text(wanted, "utf-8")


def native_packages() -> list[str]:
    return sorted(
        package.name
        for package in metadata.distributions(path=[str(PACKAGES)])
        if any(file.suffix in (".so", ".pyd", ".dylib", ".dll") for file in package.files or [])
    )


def _says(stamp: Path, text: str) -> bool:
    return stamp.is_file() and stamp.read_text("utf-8") == text


def _pip(*arguments: str) -> tuple[bool, str]:
    options = ("--quiet", "--disable-pip-version-check", "--no-input", "--retries=2")
    return run(PYTHON, "-m", "pip", "install", *options, *arguments, PIP_USER="0")


def _failure(what: str, output: str, advice: str) -> BuildError:
    if _OFFLINE.search(output):
        return BuildError(
            f"pip could not reach its package index to install {what}. Check the network, or set"
            f" PIP_INDEX_URL to a mirror or HTTPS_PROXY to a proxy.\n{tail(output.splitlines()[0])}"
        )
    return BuildError(f"pip could not install {what}:\n{tail(output)}\n{advice}")
