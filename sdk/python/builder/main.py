"""Runs the steps of a build."""

import os
import re
from pathlib import Path

from . import WORK, BuildError, advice, fingerprint, install, progress, project, world
from .snapshot import plugin as snapshot


def main(arguments: list[str]) -> int:
    if len(arguments) != 1 or arguments[0].startswith("-"):
        progress("usage: python3 build.py OUTPUT.wasm, in the plugin's folder")
        return 2
    try:
        _build(Path(arguments[0]))
    except (BuildError, OSError) as error:
        progress(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _build(output: Path) -> None:
    plugin = project.read(Path())
    WORK.mkdir(exist_ok=True)
    (WORK / ".gitignore").write_text("*\n")
    install.toolchain()
    install.dependencies(plugin.dependencies)
    inputs = fingerprint.of_inputs(output, install.STAMPS)
    if fingerprint.is_current(output, inputs):
        # The host compares its time with the code's, to warn of a stale build.
        output.touch()
        progress(f"{output} is up to date")
        return
    progress(f"Building {plugin.about['name']} {plugin.about['version']}")
    native, named = install.native_packages(), set(map(advice.name_of, plugin.dependencies))
    # A package that only another needs may never be used, so only those that the author named must load.
    must_load = [package.modules for package in native if package.name in named and package.modules]
    try:
        component = _with_the_right_exports(plugin.about, must_load)
    except BuildError as error:
        raise _with_its_cause(error, native) from None
    if native:
        names = ", ".join(package.name for package in native)
        progress(f"warning: The native code of {names} cannot run in a plugin. Only pure Python will work.")
    # The output must never be seen half written.
    output.parent.mkdir(parents=True, exist_ok=True)
    partial = output.with_name(f"{output.name}.partial")
    partial.write_bytes(component)
    os.replace(partial, output)
    # A file that was saved during the build may be in the component or not.
    if fingerprint.of_inputs(output, install.STAMPS) == inputs:
        fingerprint.record(output, inputs)


def _with_its_cause(error: BuildError, native: list[install.NativePackage]) -> BuildError:
    """Names the native packages that the traceback of a failed import passes through or ends in."""
    text = str(error)
    blamed = [
        package.name
        for package in native
        if any(f'File "{name}/' in text or re.search(rf"named '{name}\b", text) for name in package.modules)
    ]
    if not blamed or not re.search("ImportError|ModuleNotFoundError", text):
        return error
    # The hint that a package may be missing from `dependencies` would mislead.
    text = re.sub(r"\nIf that is a package.*", "", text)
    return BuildError(
        f"{text}\nThe native code of {', '.join(blamed)} cannot run in a plugin. {advice.instead_of(blamed)}"
    )


def _with_the_right_exports(about: dict[str, str], native: list[list[str]]) -> bytes:
    guess = world.seems_to_find_tools(Path())
    try:
        return snapshot.component(about, guess, native)
    except snapshot.WrongExports:
        return snapshot.component(about, not guess, native)
