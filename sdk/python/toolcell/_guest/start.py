"""Loads the author's code while the component is built. What it leaves in memory is the snapshot."""

import gc
import logging
import os
import sys
import traceback
from importlib import import_module

from .. import _usage
from .._errors import DefinitionError
from .._host import backends
from .._tools import registry
from .._tools.definition import define_all
from . import imports, log, seeds
from .manifest import manifest
from .provider import Provider

# Where the build mounts the standard library, its own files, the author's folder and the dependencies.
_LIBRARY, _STAGE, _PROJECT, _PACKAGES = "/python", "/0", "/1", "/2"

_filling: list[bytes] = []


def start(
    about: dict[str, str], capabilities: list[str], exports_finder: bool, native: list[list[str]]
) -> Provider:
    """`native` has the top-level modules of each dependency that came with native code."""
    if "http" in capabilities:
        import_module("toolcell._clients").Adapters().install()
        # At INFO these log each URL, whose query may hold a key.
        for name in ("httpx", "httpx2"):
            logging.getLogger(name).setLevel(logging.WARNING)
    try:
        provider = _load(about, exports_finder, native)
    except BaseException as error:
        with open(f"{_STAGE}/error.txt", "w", encoding="utf-8", errors="replace") as report:
            report.write(_explain(error))
        raise RuntimeError("the plugin did not load") from None
    for name in capabilities:
        backends[name] = import_module(f"{__package__}.{name}").BACKEND
    if "http" in capabilities:
        backends["async_http"] = import_module(f"{__package__}.http").send_async
    log.install()
    # This finder comes after those for built-in modules. The usual finders could find no file in a call.
    sys.meta_path.append(imports.Shelf([_LIBRARY, _PACKAGES]))
    sys.path.clear()
    # A call's variables and arguments are added to these, and must not be mixed with the build's.
    os.environ.clear()
    sys.argv.clear()
    sys.path_importer_cache.clear()
    _usage.totals.clear()
    gc.collect()
    _fill_holes()
    # A collection during a call would otherwise write to every page of the snapshot.
    gc.freeze()
    return provider


def _fill_holes() -> None:
    """Uses up the heap's small gaps, so that a call's new objects lie together and write to few pages."""
    for size in range(1024, 1, -8):
        address = step = run = 0
        # Blocks that come one after another are cut from a large free area, so no gap of this size is left.
        while run < 8 and len(_filling) < 100_000:
            _filling.append(block := bytes(size))
            run = run + 1 if id(block) - address == step else 0
            address, step = id(block), id(block) - address


def _load(about: dict[str, str], exports_finder: bool, native: list[list[str]]) -> Provider:
    logging.getLogger().setLevel(logging.INFO)
    # Libraries read the program's name as they load.
    sys.argv[:] = [""]
    with seeds.watch():
        import_module("plugin")
        imports.preload(_PROJECT, _PACKAGES)
        for modules in native:
            imports.import_any(modules)
        finders = [cls() for cls in registry.finders]
    tools = define_all(registry.tools, has_finder=bool(finders))
    # A plugin may have brought its own loop.
    if "asyncio" in sys.modules and sys.modules["asyncio"].new_event_loop.__module__ == "asyncio.events":
        import_module(f"{__package__}.event_loop").Loop.install()
    if bool(finders) != exports_finder:
        # The build looks for this file, and starts again with the other exports.
        open(f"{_STAGE}/wrong-exports", "w").close()
        raise DefinitionError("plugin.py has a finder on some loads and not on others. Always declare it.")
    described = manifest(about, tools.values(), registry.needs)
    if not finders:
        return Provider(described, tools)
    # Its bindings exist only in a component that has the export.
    from .discovery import FindingProvider

    return FindingProvider(described, tools, finders[0])


def _explain(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename.startswith((_PROJECT, _PACKAGES))]
    if isinstance(error, DefinitionError) and not report.stack:
        text = str(error)
    else:
        text = "plugin.py failed while it loaded.\n" + "".join(report.format())
    if isinstance(error, ModuleNotFoundError):
        package = (error.name or "").partition(".")[0]
        if package in sys.stdlib_module_names:
            text += (
                "Python on WebAssembly lacks that module, so code that needs it cannot run in a plugin."
                " For HTTP, use `toolcell.http`, requests, httpx or urllib."
            )
        elif package == error.name:
            text += "If that is a package, add it to `dependencies` in pyproject.toml."
    elif isinstance(error, KeyError | OSError):
        text += "Top-level code runs at build time. Read variables and granted files inside a tool."
    return text.replace(f'"{_PROJECT}/', '"').replace(f'"{_PACKAGES}/', '"').rstrip()
