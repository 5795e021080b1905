"""Turns a program's variables into bytes. Only this guest ever opens them, in the same conversation."""

import functools
import io
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-not-found]

main = ModuleType("__main__")
namespace = vars(main)

_CachedFunction = type(functools.cache(len))


class TooLarge(Exception):
    """The bytes would pass their limit."""


class _BoundedFile(io.BytesIO):
    """It ends the pickling early, so that a large value costs no more than one that fits."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def write(self, data: Any, /) -> int:
        if self.tell() + memoryview(data).nbytes > self._limit:
            raise TooLarge
        return super().write(data)


class _Namespace:
    """Stands for the globals of a program's functions, so that they see each later program's variables."""

    def __reduce__(self) -> tuple[Callable[[], dict[str, Any]], tuple[()]]:
        return _current_namespace, ()


def _current_namespace() -> dict[str, Any]:
    return namespace


def _code(file_name: str, arguments: tuple[Any, ...]) -> CodeType:
    return CodeType(*arguments).replace(co_filename=file_name)


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> object:
    return functools.lru_cache(**options)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: _BoundedFile) -> None:
        super().__init__(file)
        self.globals_ref[id(namespace)] = _Namespace()
        self.file_names: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if type(value) is _CachedFunction and value.__module__ == "__main__":
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value) is CodeType:
            # cloudpickle blanks the file name, which a traceback needs to find the line.
            self.file_names.add(value.co_filename)
            return _code, (value.co_filename, self.dispatch_table[CodeType](value)[1])
        reduced = super().reducer_override(value)
        if type(value) is FunctionType and value.__globals__ is namespace:
            # The globals are variables themselves. One that is lost must not take the function with it.
            _, slots = reduced[2]
            slots["__globals__"] = {}
        return reduced


def dumps(value: object, limit: int) -> tuple[bytes, set[str]]:
    """The pickle of `value`, and the file names of the programs whose functions are in it."""
    file = _BoundedFile(limit)
    pickler = _Pickler(file)
    # A reference to a name in `__main__` could not be loaded, so it must fail here.
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        pickler.dump(value)
    finally:
        sys.modules["__main__"] = main
    return file.getvalue(), pickler.file_names
