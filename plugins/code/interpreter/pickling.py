"""Turns a program's variables into bytes. Only this guest ever opens them, in the same conversation."""

import gc
import io
import pickle
import sys
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from .reducers import Reducers, main, namespace

# The fast pickler recurses on the sandbox's small stack, where going too deep is a crash.
_SAFE_DEPTH = 40
# The slow one's recursion takes only memory. This allows about 5,000 levels of objects.
_SLOW_FRAMES = 40_000
_LEAVES = (type, ModuleType, FunctionType, BuiltinFunctionType)

# Freeing a deep structure recurses too, so what was loaded on trial stays until the instance is gone.
_never_freed: list[object] = []


class TooLarge(Exception):
    """The bytes would pass their limit."""


@dataclass
class Pickled:
    data: bytes
    # The programs whose functions are in it.
    file_names: set[str]
    # Whether loading it runs code that is not the standard library's.
    has_own_code: bool


class _BoundedFile(io.BytesIO):
    """It ends the pickling early, so that a large value costs no more than one that fits."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def write(self, data: Any, /) -> int:
        if self.tell() + memoryview(data).nbytes > self._limit:
            raise TooLarge
        return super().write(data)


def dumps(value: object, limit: int) -> Pickled:
    file, reducers, frames = _BoundedFile(limit), Reducers(), sys.getrecursionlimit()
    base: Any = pickle.Pickler if _is_shallow(value) else pickle._Pickler
    hooks = {"dispatch_table": reducers.table, "reducer_override": staticmethod(reducers.reduce)}
    pickler = type("Pickler", (base,), hooks)(file, 5)
    if base is not pickle.Pickler:
        # It is called with `*`, which for a method goes through native code, and for a function does not.
        pickler.save_reduce = lambda *parts, **options: base.save_reduce(pickler, *parts, **options)
    # A reference to a name in `__main__` could not be loaded, so it must fail here.
    sys.modules["__main__"] = ModuleType("__main__")
    sys.setrecursionlimit(_SLOW_FRAMES)
    try:
        pickler.dump(value)
    finally:
        sys.modules["__main__"] = main
        sys.setrecursionlimit(frames)
    return Pickled(file.getvalue(), reducers.file_names, reducers.has_own_code)


def _is_shallow(value: object) -> bool:
    """Whether every chain of references from `value` is short. One that goes in a circle is not."""
    level = [value]
    for _ in range(_SAFE_DEPTH):
        inside = filter(gc.is_tracked, gc.get_referents(*level))
        level = list({id(each): each for each in inside if not isinstance(each, _LEAVES)}.values())
        if not level:
            return True
    return False


def check_loading(pickled: Pickled) -> None:
    """Raises what loading it would raise in the next program, which begins with no variables."""
    if not pickled.has_own_code:
        return
    hidden = {name: namespace.pop(name) for name in list(namespace) if not is_special(name)}
    try:
        _never_freed.append(pickle.loads(pickled.data))
    finally:
        namespace.update(hidden)


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")
