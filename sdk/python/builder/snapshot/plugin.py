"""Loads the plugin into the interpreter."""

import shutil
from pathlib import Path

from .. import SDK, WORK, BuildError, install, run_tool, world
from . import binary, interpreter

_STAGE, _BYTECODE = WORK / "stage", WORK / "bytecode"
_LOAD = """\
import toolcell_bytecode
import toolcell_entry

with toolcell_bytecode.cached():
    from toolcell._guest.start import start

    toolcell_entry.exports.become(start({about!a}, {used!a}, {exports_finder}, {native!a}))
"""
_WITH_WASMTIME = f"""\
import sys
sys.path.insert(0, {str(SDK)!a})
from {__package__}.with_wasmtime import main
main()
"""


class WrongExports(BuildError):
    """The plugin has a finder and the interpreter does not export one, or the reverse."""


def component(about: dict[str, str], exports_finder: bool, native: list[list[str]]) -> bytes:
    used = world.capabilities([Path(), install.PACKAGES])
    base = interpreter.of_world(used, exports_finder)
    shutil.rmtree(_STAGE, ignore_errors=True)
    world.copy(SDK / "toolcell", _STAGE / "toolcell", "*.py")
    world.copy(Path(__file__).with_name("guest"), _STAGE, "toolcell_bytecode.py")
    load = _LOAD.format(about=about, used=used, exports_finder=exports_finder, native=native)
    (_STAGE / "toolcell_load.py").write_text(load, "utf-8")
    _BYTECODE.mkdir(exist_ok=True)
    mounts = [f"/{folder.name}:r:{folder}" for folder in (base / "files").iterdir() if folder.is_dir()]
    # loader.wat, toolcell_bytecode.py and the SDK's start.py know the folders by these paths.
    mounts += [f"/0:w:{_STAGE}", "/1:w:.", f"/2:w:{install.PACKAGES}", f"/3:w:{_BYTECODE}"]
    try:
        run_tool(
            "Loading plugin.py",
            install.PYTHON,
            *("-I", "-B", "-c", _WITH_WASMTIME),
            *(base / "python.wasm", base / "python.cwasm"),
            *mounts,
        )
    except BuildError:
        if not (_STAGE / "error.txt").exists():
            raise
        kind = WrongExports if (_STAGE / "wrong-exports").exists() else BuildError
        raise kind((_STAGE / "error.txt").read_text("utf-8")) from None
    memory = (_STAGE / "memory").read_bytes()
    shutil.rmtree(_STAGE)
    return binary.with_memory((base / "python.wasm").read_bytes(), memory)
