"""Keeps `import` working inside functions.

A component is a snapshot of memory, and has none of the files that it was built from.
"""

import ast
import linecache
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# The standard library loads these on demand in everyday use, and compiling one takes a call's time.
_COMMON = (
    "_strptime",
    *(f"encodings.{name}" for name in ("ascii", "cp1252", "idna", "latin_1", "utf_16", "utf_8_sig")),
)
# These need a terminal, a display, processes or native libraries, or only serve Python's own tools.
_USELESS = frozenset(
    [
        "__pycache__",
        "_pyrepl",
        "ctypes",
        "curses",
        "ensurepip",
        "idlelib",
        "pydoc_data",
        "site-packages",
        "test",
        "tests",
        "tkinter",
        "turtle.py",
        "turtledemo",
        "venv",
    ]
)


def preload(project: str, packages: str) -> None:
    """Imports what the author's functions import, and keeps the author's lines for tracebacks."""
    for name in _COMMON:
        import_module(name)
    seen: set[str] = set()
    while fresh := [each for each in _modules_in(project) if each.__name__ not in seen]:
        for module in fresh:
            seen.add(module.__name__)
            path = str(module.__file__)
            lines = linecache.getlines(path)
            # With no time of change, the entry is never checked against the file.
            linecache.cache[path] = (0, None, lines, path)
            for statement, is_certain in _imports_in_functions("".join(lines)):
                try:
                    _run_import(statement, module)
                except ImportError as error:
                    # Any other import may be meant for another platform, or have a fallback.
                    if is_certain and _is_from(packages, error):
                        raise


def import_any(modules: list[str]) -> None:
    """Fails unless one of a package's modules loads without the package's native code."""
    for name in modules[1:]:
        with suppress(ImportError):
            import_module(name)
            return
    import_module(modules[0])


def _imports_in_functions(source: str) -> Iterator[tuple[ast.Import | ast.ImportFrom, bool]]:
    """Each import, and whether it is outside every `try`, `if` and other block of its function."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            for each in ast.walk(node):
                if isinstance(each, ast.Import | ast.ImportFrom):
                    yield each, each in node.body


def _is_from(folder: str, error: ImportError) -> bool:
    """Whether a package in the folder failed to load, or has the missing module only as native code."""
    trace = error.__traceback__
    while trace and not trace.tb_frame.f_code.co_filename.startswith(f"{folder}/"):
        trace = trace.tb_next
    package = (error.name or "").partition(".")[0]
    return bool(trace) or any(entry.partition(".")[0] == package != "" for entry in os.listdir(folder))


def _modules_in(project: str) -> list[ModuleType]:
    modules = [each for each in sys.modules.values() if isinstance(each, ModuleType)]
    return [each for each in modules if str(vars(each).get("__file__")).startswith(f"{project}/")]


def _run_import(statement: ast.Import | ast.ImportFrom, module: ModuleType) -> None:
    names = [alias.name for alias in statement.names]
    if isinstance(statement, ast.ImportFrom):
        # Unlike `__import__`, the statement itself fails if a name in it is a missing native module.
        exec(compile(ast.Module([statement], []), str(module.__file__), "exec"), dict(vars(module)))
    else:
        for name in names:
            import_module(name)


class Shelf:
    """The compressed source of each module that is not loaded, to compile if a call asks for it."""

    def __init__(self, roots: list[str]) -> None:
        self._sources: dict[str, tuple[str, bytes]] = {}
        for root in roots:
            for name, path in _sources_in(root, ""):
                if name not in sys.modules and name not in self._sources:
                    self._sources[name] = path, zlib.compress(_read(path), 3)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        origin = self._sources[name][0]
        is_package = origin.endswith("/__init__.py")
        spec = ModuleSpec(name, self, origin=origin, is_package=is_package)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path, source = self._sources[module.__name__]
        exec(compile(zlib.decompress(source), path, "exec", dont_inherit=True), vars(module))


def _sources_in(folder: str, prefix: str) -> Iterator[tuple[str, str]]:
    for entry in os.scandir(folder):
        stem = entry.name.removesuffix(".py")
        if entry.name in _USELESS or stem == "__init__" or not stem.replace("-", "_").isidentifier():
            continue
        if stem != entry.name:
            yield prefix + stem, entry.path
        elif entry.is_dir():
            yield prefix + stem, f"{entry.path}/__init__.py"
            yield from _sources_in(entry.path, f"{prefix}{stem}.")


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        # A namespace package has no `__init__.py`.
        return b""
