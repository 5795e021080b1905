"""How to pickle what cloudpickle would get wrong, or lose, between two programs."""

import dataclasses
import enum
import functools
import gc
import io
import random
import sys
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-not-found]

from .event_loop import Loop

main = ModuleType("__main__")
namespace = vars(main)

# Code tells these by their identity, so a copy would not do.
_SINGLETONS = {
    id(getattr(module, name)): (module, name)
    for module, names in [(dataclasses, ["MISSING", "KW_ONLY", "_HAS_DEFAULT_FACTORY"]), (random, ["_inst"])]
    for name in names
}
# The method that makes each kind of view.
_VIEWS = {
    type(getattr(kind(), name)()): getattr(kind, name)
    for kind in (dict, OrderedDict)
    for name in ("keys", "values", "items")
}
_FUNCTION_SLOTS = (
    "__qualname__",
    "__module__",
    "__doc__",
    "__defaults__",
    "__kwdefaults__",
    "__type_params__",
)

_LIBRARY = sys.stdlib_module_names | {"interpreter", "toolcell"}

Reduced = tuple[Any, ...]


class Reducers:
    """Its `reduce` and `table` are a pickler's `reducer_override` and `dispatch_table`."""

    def __init__(self) -> None:
        self._cloud = cloudpickle.Pickler(io.BytesIO())
        self.table = self._cloud.dispatch_table
        self.file_names: set[str] = set()
        self.has_own_code = False

    def reduce(self, value: Any) -> Any:
        kind = type(value)
        if kind is CodeType:
            # cloudpickle blanks the file name, which a traceback needs to find the line.
            self.file_names.add(value.co_filename)
            return _code, (value.co_filename, self.table[CodeType](value)[1])
        if kind is CellType:
            return _reduce_cell(value)
        if kind is FunctionType and hasattr(value, "cache_parameters") and value.__module__ == "__main__":
            return _cached, (value.__wrapped__, value.cache_parameters())
        if kind is FunctionType and value.__globals__ is namespace:
            return _reduce_function(value)
        if kind in _VIEWS:
            # cloudpickle copies a view's contents, so it would no longer follow its dict.
            return _VIEWS[kind], tuple(gc.get_referents(value))
        if kind is Loop:
            # A lock or a semaphore that has no loop takes the next program's.
            return type(None), ()
        if id(value) in _SINGLETONS:
            return getattr, _SINGLETONS[id(value)]
        if kind is io.TextIOWrapper:
            raise TypeError("cannot pickle 'file' object")
        if kind.__module__ == "__main__" and not isinstance(value, type):
            self.has_own_code = True
            return _reduce_instance(value)
        reduced = self._cloud.reducer_override(value)
        if isinstance(value, type) and not _is_of_library(value):
            self.has_own_code = True
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) == 6:
            if "__slots__" in vars(value) and not issubclass(value, enum.Enum | tuple):
                # Slots take effect only in the body that a class is made from. A named tuple sets its own.
                reduced[1][3]["__slots__"] = vars(value)["__slots__"]
            return (*reduced[:2], (reduced[5], reduced[2], *_class_extras(value)), None, None, _set_class)
        return reduced


def _is_of_library(kind: type) -> bool:
    return kind.__module__ != "__main__" and kind.__module__.partition(".")[0] in _LIBRARY


def _code(file_name: str, arguments: tuple[Any, ...]) -> CodeType:
    return CodeType(*arguments).replace(co_filename=file_name)


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> object:
    return functools.lru_cache(**options)(function)


def _reduce_cell(cell: CellType) -> Reduced:
    """A cell is filled once it exists, so that the functions that share it still do, and may be in it."""
    try:
        return _empty_cell, (), [cell.cell_contents], None, None, _fill_cell
    except ValueError:
        return _empty_cell, ()


def _empty_cell() -> CellType:
    return CellType()


def _fill_cell(cell: CellType, contents: list[object]) -> None:
    cell.cell_contents = contents[0]


def _reduce_function(function: Any) -> Reduced:
    """Its globals stay the live namespace, so that it sees each later program's variables."""
    slots = {name: getattr(function, name) for name in _FUNCTION_SLOTS}
    # An annotation is evaluated only when it is read, and may name what was never imported.
    lazy = "__annotate__" if function.__annotate__ else "__annotations__"
    slots[lazy] = getattr(function, lazy)
    arguments = function.__code__, function.__name__, function.__closure__
    return _function, arguments, slots | vars(function), None, None, _set_attributes


def _function(code: CodeType, name: str, closure: tuple[CellType, ...] | None) -> FunctionType:
    return FunctionType(code, namespace, name, None, closure)


def _set_attributes(target: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def _reduce_instance(value: Any) -> Any:
    kind: Any = type(value)
    if isinstance(value, BaseException) and kind.__reduce__ is BaseException.__reduce__:
        # The usual way calls `__init__` with the finished message.
        return _exception, (kind, value.args), vars(value)
    if hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__"):
        # Loading would ask the empty instance for `__setstate__`, and `__getattr__` would recurse.
        reduced = value.__reduce_ex__(5)
        return (*(*reduced, None, None, None)[:5], _set_state)
    return NotImplemented


def _exception(kind: type[BaseException], arguments: tuple[object, ...]) -> BaseException:
    return kind.__new__(kind, *arguments)


def _set_state(target: object, state: Any) -> None:
    for part in state if isinstance(state, tuple) else [state]:
        for name, value in (part or {}).items():
            object.__setattr__(target, name, value)


def _class_extras(kind: type) -> tuple[dict[str, Any] | None, dict[str, dict[str, object]]]:
    annotations, members = None, {}
    with suppress(Exception):
        annotations = kind.__annotations__
    if issubclass(kind, enum.Enum):
        for name, member in kind.__members__.items():
            members[name] = {
                key: value for key, value in vars(member).items() if key[0] != "_" or key[-1] != "_"
            }
    return annotations, members


def _set_class(kind: Any, state: tuple[Any, ...]) -> None:
    set_state, own_state, annotations, members = state
    set_state(kind, own_state)
    if annotations:
        kind.__annotations__ = annotations
    for name, attributes in members.items():
        vars(kind[name]).update(attributes)
