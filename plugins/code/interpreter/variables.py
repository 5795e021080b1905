"""Keeps a program's variables for the next one in its conversation."""

import decimal
import io
import pickle
import re
import sys
from importlib import import_module
from importlib.util import MAGIC_NUMBER
from itertools import count
from types import ModuleType

from toolcell import Error, conversation_state

from . import pickling, tracebacks
from .reducers import namespace

_MAX_BYTES = 4 << 20
# The rest is for the text of programs, which only tracebacks need.
_MAX_VALUE_BYTES = _MAX_BYTES - (128 << 10)
_MAX_MERGES = 8
_MAX_NAMED = 20

_Values = dict[str, object]


class Variables:
    """What is stored is Python's bytecode version, a pickle of sources and settings, and one of values."""

    def __init__(self, fresh: bool) -> None:
        self.notes: list[str] = []
        self._failure: str | None = None
        self._stored: bytes | None = None
        self._started_from: bytes | None = None
        self._module_count = len(sys.modules)
        try:
            self._stored = conversation_state.load()
        except Error as error:
            self._failure = str(error)
        self.has_earlier = self._stored is not None
        if self._stored and not fresh:
            self._started_from = self._stored
            namespace.update(self._open(self._stored))

    def next_file_name(self) -> str:
        return next(name for name in map(tracebacks.file_name, count(1)) if name not in tracebacks.sources)

    def save(self) -> None:
        values = {name: value for name, value in namespace.items() if not pickling.is_special(name)}
        if not values and not self._stored:
            return
        try:
            if self._failure is not None:
                raise Error(self._failure)
            self._save(values)
        except Error as error:
            self.notes.append(f"No variable was kept for later programs. {error}")

    def _save(self, values: _Values) -> None:
        packed = self._pack(values)
        if packed == self._stored or conversation_state.save(packed):
            return
        # Another program has ended meanwhile, so this one's changes go on top of that one's.
        own_settings = list(sys.path), decimal.getcontext()
        before = self._open(self._started_from)
        changed = {
            name: value
            for name, value in values.items()
            if name not in before or _differs(value, before[name])
        }
        for _ in range(_MAX_MERGES):
            theirs = self._open(conversation_state.load())
            sys.path[:] = own_settings[0]
            decimal.setcontext(own_settings[1])
            kept = {name: value for name, value in theirs.items() if name in values or name not in before}
            if conversation_state.save(self._pack(kept | changed)):
                return
        raise Error("Too many other programs of this conversation ran at the same time.")

    def _open(self, stored: bytes | None) -> _Values:
        if not stored:
            return {}
        file = io.BytesIO(stored)
        try:
            if file.read(len(MAGIC_NUMBER)) != MAGIC_NUMBER:
                raise ValueError("they are from another version of Python")
            sources, modules, sys.path[:], context = pickle.load(file)
            decimal.setcontext(context)
            for name in sources.keys() - tracebacks.sources.keys():
                tracebacks.register(name, sources[name])
            for name in modules:
                import_module(name)
            values: _Values = pickle.load(file)
        except Exception as error:
            self.notes.append(f"The variables of earlier programs are lost: {error!r}.")
            return {}
        return values

    def _pack(self, values: _Values) -> bytes:
        """Removes from `values` what cannot be kept, and notes that."""
        try:
            pickled = _pickle(values)
        except Exception:
            pickled = self._thin_out(values)
        sources = {
            name: text for name, text in sorted(tracebacks.sources.items()) if name in pickled.file_names
        }
        # Losing a precision or a rounding would give wrong sums and no error.
        settings = self._submodules(values), sys.path, decimal.getcontext()
        head = pickle.dumps((sources, *settings))
        if len(MAGIC_NUMBER) + len(head) + len(pickled.data) > _MAX_BYTES:
            head = pickle.dumps((dict.fromkeys(sources, ""), *settings))
        return MAGIC_NUMBER + head + pickled.data

    def _thin_out(self, values: _Values) -> pickling.Pickled:
        sizes, lost = {}, {}
        for name, value in values.items():
            try:
                sizes[name] = len(_pickle({name: value}).data)
            except Exception as error:
                lost[name] = _reason(error, value)
        # Variables can share their contents, so only the whole tells whether they fit.
        largest_last = sorted(sizes, key=sizes.__getitem__)
        while True:
            try:
                pickled = _pickle({name: value for name, value in values.items() if name not in lost})
                break
            except pickling.TooLarge:
                lost[largest_last.pop()] = "too large"
            except Exception as error:
                raise Error(f"They could not be pickled: {type(error).__name__}.") from None
        # Every `with open(...) as f` leaves a closed file behind, which nobody will miss.
        missed = [f"{name} ({reason})" for name, reason in lost.items() if not _is_closed(values[name])]
        for name in lost:
            del values[name]
        if missed:
            more = ", and more" if len(missed) > _MAX_NAMED else ""
            self.notes.append(f"Not kept for later programs: {', '.join(missed[:_MAX_NAMED])}{more}.")
        return pickled

    def _submodules(self, values: _Values) -> list[str]:
        """`import a.b` makes only `a` a variable, and loading that does not load `a.b`."""
        if len(sys.modules) == self._module_count:
            return []
        roots = {value.__name__ for value in values.values() if isinstance(value, ModuleType)}
        return [name for name in list(sys.modules)[self._module_count :] if name.partition(".")[0] in roots]


def _pickle(values: _Values) -> pickling.Pickled:
    pickled = pickling.dumps(values, _MAX_VALUE_BYTES)
    pickling.check_loading(pickled)
    return pickled


def _reason(error: Exception, value: object) -> str:
    if isinstance(error, pickling.TooLarge):
        return "too large"
    culprit = re.match(r"cannot pickle '(.{1,60})' object", str(error))
    return culprit[1] if culprit else type(value).__name__


def _is_closed(value: object) -> bool:
    return isinstance(value, io.IOBase) and value.closed


def _differs(one: object, other: object) -> bool:
    try:
        return pickling.dumps(one, _MAX_BYTES).data != pickling.dumps(other, _MAX_BYTES).data
    except Exception:
        return True
