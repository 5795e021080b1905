"""Compiles and runs the interpreter. It needs `wasmtime`, so it runs in the toolchain's Python."""

import re
import sys
from pathlib import Path
from typing import NoReturn

import wasmtime
from wasmtime.component import Component, ComponentInstanceType, FuncType, Linker, ResourceType

from . import binary

_LOADER_IMPORTS = {"main": "memory", "libc": "__wasilibc_reset_preopens", "python": "PyRun_SimpleString"}
_IN_WASIP2 = tuple(f"wasi:{name}/" for name in ("cli", "clocks", "filesystem", "io", "random", "sockets"))


def main() -> None:
    try:
        _load(*sys.argv[1:])
    except (wasmtime.WasmtimeError, wasmtime.Trap) as error:
        # The frames are the interpreter's, and would hide what the plugin printed.
        sys.exit(re.sub(r"(?m)^ *\d+: +0x.*\n", "", str(error)))


def _load(interpreter: str, compiled: str, *mounts: str) -> None:
    """Each mount is `GUEST_PATH:r:FOLDER`, or has `w` if the guest may write there."""
    config = wasmtime.Config()
    # The code runs for about a second, which would not pay for optimising it.
    config.cranelift_opt_level = "none"
    engine = wasmtime.Engine(config)
    component = _compiled(engine, Path(interpreter), Path(compiled))
    wasi = wasmtime.WasiConfig()
    wasi.inherit_stdout()
    wasi.inherit_stderr()
    for guest, access, folder in (mount.split(":", 2) for mount in mounts):
        wasi.preopen_dir(folder, guest, fs_mutable=access == "w")
    store, linker = wasmtime.Store(engine), Linker(engine)
    store.set_wasi(wasi)
    linker.add_wasip2()
    _refuse_other_imports(linker, engine, component)
    linker.instantiate(store, component)


def _compiled(engine: wasmtime.Engine, interpreter: Path, compiled: Path) -> Component:
    try:
        return Component.deserialize_file(engine, str(compiled))
    except wasmtime.WasmtimeError:
        # It is missing, or was compiled for another processor.
        loader = bytes(wasmtime.wat2wasm(Path(__file__).with_name("loader.wat").read_text("utf-8")))
        component = Component(
            engine, binary.with_last_module(interpreter.read_bytes(), loader, _LOADER_IMPORTS)
        )
        partial = compiled.with_suffix(".partial")
        partial.write_bytes(component.serialize())
        partial.replace(compiled)
        return component


def _refuse_other_imports(linker: Linker, engine: wasmtime.Engine, component: Component) -> None:
    """The linker's own method for this also replaces WASI's functions, if their minor version differs."""
    resources: list[ResourceType] = []
    for interface, imported in component.type.imports(engine).items():
        items = imported.exports(engine) if isinstance(imported, ComponentInstanceType) else {}
        # An interface may use another's resource, which must keep its type.
        own = {name: it for name, it in items.items() if isinstance(it, ResourceType) and it not in resources}
        resources += own.values()
        if interface.startswith(_IN_WASIP2):
            continue
        with linker.root() as root, root.add_instance(interface) as instance:
            for name, item in items.items():
                if name in own:
                    instance.add_resource(name, ResourceType.host(0), _refuse)
                elif isinstance(item, FuncType):
                    instance.add_func(name, _refuse)


def _refuse(*_: object) -> NoReturn:
    print("Top-level code runs at build time, where there is no host to call.", flush=True)
    raise RuntimeError
