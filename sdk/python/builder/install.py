"""Installs the toolchain and the project's dependencies, unless they are current."""

import json
import os
import re
import shutil
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from . import WORK, BuildError, advice, progress, run, tail

TOOLCHAIN = "componentize-py==0.25.1 wasmtime==48.0.0"
# The Python that this componentize-py puts in a component.
GUEST_PYTHON = "3.14"

VENV = WORK / "venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PACKAGES = WORK / "dependencies" / "site-packages"
# Each says what was installed, and is written last.
STAMPS = [VENV / "installed.txt", PACKAGES.parent / "requirements.txt"]
_NOTES = PACKAGES.parent / "notes.txt"

_OFFLINE = re.compile(r"NewConnectionError|ConnectTimeout|ReadTimeout|ProxyError|SSLError|connection broken")


def toolchain() -> None:
    stamp, wanted = STAMPS[0], f"{TOOLCHAIN} {sys.version}"
    if PYTHON.exists() and _says(stamp, wanted):
        return
    progress(f"Installing {TOOLCHAIN}")
    shutil.rmtree(VENV, ignore_errors=True)
    succeeded, output = run(sys.executable, "-m", "venv", VENV)
    if not succeeded:
        raise BuildError(
            f"Python could not make a virtual environment:\n{tail(output)}\n"
            "It needs its `venv` and `ensurepip` modules. On Debian and Ubuntu: `apt install python3-venv`."
        )
    succeeded, output = _pip("--only-binary=:all:", "--", *TOOLCHAIN.split())
    if not succeeded:
        raise _failure(TOOLCHAIN, output, "Check that pip's index has them for this platform.")
    stamp.write_text(wanted, "utf-8")


def dependencies(requirements: list[str]) -> None:
    if problems := [problem for each in requirements if (problem := advice.why_not(each))]:
        raise BuildError("\nerror: ".join(problems))
    stamp, wanted = STAMPS[1], "\n".join([GUEST_PYTHON, *requirements])
    # A package in a local folder may have changed under the same name.
    if not _says(stamp, wanted) or re.search(r"(?m)file:|^[./]", wanted):
        shutil.rmtree(PACKAGES.parent, ignore_errors=True)
        PACKAGES.mkdir(parents=True)
        notes = _install(requirements) if requirements else []
        _NOTES.write_text("\n".join(notes), "utf-8")
        stamp.write_text(wanted, "utf-8")
    for note in _NOTES.read_text("utf-8").splitlines():
        progress(f"warning: {note}")
    if {"pydantic", "pydantic-core"} <= _installed().keys() and "pydantic" in map(
        advice.name_of, requirements
    ):
        raise BuildError(
            f"pydantic {_installed()['pydantic']} cannot run in a plugin: its core is native code, with no"
            f" build for WASI. {advice.PYDANTIC}"
        )


def _install(requirements: list[str]) -> list[str]:
    """Gives the warnings that hold for as long as these packages stay."""
    progress(f"Installing {', '.join(requirements)}")
    common = ("--no-compile", f"--target={PACKAGES}", "--", *requirements)
    pure = ("--only-binary=:all:", "--platform=any", f"--python-version={GUEST_PYTHON}")
    # This machine's Python may be older than the plugin's, and must hold no package back.
    usual = ("--ignore-requires-python", f"--only-binary={','.join(advice.NEVER_COMPILED)}")
    succeeded, output = _pip(*pure, *common)
    if succeeded:
        # To find pure wheels, pip goes back through a package's releases as far as it must.
        pinned = {advice.name_of(each) for each in requirements if re.search(r"==\s*[\w.!+]+\s*(;|$)", each)}
        free = {name: version for name, version in _installed().items() if name not in pinned}
        newest = _resolve(*usual, "--", *requirements) if free else {}
        if newest is None:
            listed = ", ".join(f"{name} {version}" for name, version in sorted(free.items()))
            return [f"pip could not tell whether these are the newest releases: {listed}."]
        older = [name for name in sorted(free) if _release(free[name]) < _release(newest.get(name, "0"))]
        if all(_release(free[name])[0] == _release(newest[name])[0] for name in older):
            return [
                f"{name} {free[name]} is installed, since {newest[name]} or a package that it needs has no"
                f' pure-Python wheel. To accept that, depend on "{name}=={free[name]}".'
                for name in older
            ]
        shutil.rmtree(PACKAGES)
    if succeeded or not _OFFLINE.search(output):
        # Some pure packages have no wheel, and some native ones work without their native part.
        succeeded, output = _pip(*usual, *common)
    if not succeeded:
        fix = "Check the names and versions in pyproject.toml. Only pure Python can run in a plugin."
        raise _failure("the dependencies", output, fix)
    return []


def _resolve(*arguments: str) -> dict[str, str] | None:
    """The versions that pip would install."""
    report = PACKAGES.parent / "report.json"
    succeeded, _ = _pip("--dry-run", "--ignore-installed", f"--report={report}", *arguments)
    if not succeeded:
        return None
    packages = (each["metadata"] for each in json.loads(report.read_text("utf-8"))["install"])
    return {advice.name_of(each["name"]): each["version"] for each in packages}


def _release(version: str) -> list[int]:
    return [int(number) for number in re.split(r"[^\d.]", version.rpartition("!")[2])[0].split(".") if number]


def _installed() -> dict[str, str]:
    return {advice.name_of(each.name): each.version for each in metadata.distributions(path=[str(PACKAGES)])}


@dataclass(frozen=True)
class NativePackage:
    name: str
    modules: list[str]
    """Its public top-level modules."""


def native_packages() -> list[NativePackage]:
    """The packages with native code, but for those that are known to work without it."""
    found = []
    for package in metadata.distributions(path=[str(PACKAGES)]):
        name, files = advice.name_of(package.name), package.files or []
        native = [file for file in files if file.suffix in (".so", ".pyd", ".dylib", ".dll")]
        if native and name not in advice.WORK_WITHOUT_NATIVE_CODE:
            code = [file for file in files if file.suffix == ".py" or file in native]
            tops = {file.parts[0].partition(".")[0] for file in code if not file.parts[0].endswith(".libs")}
            found.append(NativePackage(name, sorted(top for top in tops if top[:1].isalpha())))
    return sorted(found, key=lambda package: package.name)


def _says(stamp: Path, text: str) -> bool:
    return stamp.is_file() and stamp.read_text("utf-8") == text


def _pip(*arguments: str) -> tuple[bool, str]:
    options = ("--quiet", "--disable-pip-version-check", "--no-input", "--retries=2")
    return run(PYTHON, "-m", "pip", "install", *options, *arguments, PIP_USER="0")


def _failure(what: str, output: str, fix: str) -> BuildError:
    if _OFFLINE.search(output):
        return BuildError(
            f"pip could not reach its package index to install {what}. Check the network, or set"
            f" PIP_INDEX_URL to a mirror or HTTPS_PROXY to a proxy.\n{tail(output.splitlines()[0])}"
        )
    return BuildError(f"pip could not install {what}:\n{tail(output)}\n{fix}")
