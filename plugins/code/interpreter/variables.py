"""Keeps a program's variables for the next one in its conversation."""

import io
import pickle
import sys
from importlib import import_module
from importlib.util import MAGIC_NUMBER
from itertools import count
from types import ModuleType

from toolcell import Error, conversation_state

from . import pickling, tracebacks
from .pickling import namespace

_MAX_BYTES = 4 << 20
# The rest is for the text of programs, which only tracebacks need.
_MAX_VALUE_BYTES = _MAX_BYTES - (128 << 10)
_MAX_MERGES = 8
_MAX_NAMED = 20

_Values = dict[str, object]


class Variables:
    """What is stored is Python's bytecode version, a pickle of sources and modules, and one of values."""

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
        if self._stored and not fresh:
            self._started_from = self._stored
            namespace.update(self._open(self._stored))

    def next_file_name(self) -> str:
        return next(name for name in map(tracebacks.file_name, count(1)) if name not in tracebacks.sources)

    def save(self) -> None:
        values = {name: value for name, value in namespace.items() if not name.startswith("__")}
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
        before = self._open(self._started_from)
        changed = {
            name: value
            for name, value in values.items()
            if name not in before or _differs(value, before[name])
        }
        for _ in range(_MAX_MERGES):
            theirs = self._open(conversation_state.load())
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
            sources, modules = pickle.load(file)
            for name in sources.keys() - tracebacks.sources.keys():
                tracebacks.register(name, sources[name])
            for name in modules:
                import_module(name)
            values: _Values = pickle.load(file)
        except Exception as error:
            self.notes.append(f"The variables of earlier programs are lost: {error or type(error).__name__}.")
            return {}
        return values

    def _pack(self, values: _Values) -> bytes:
        """Removes from `values` what cannot be kept, and notes that."""
        try:
            data, file_names = pickling.dumps(values, _MAX_VALUE_BYTES)
        except Exception:
            self._thin_out(values)
            try:
                data, file_names = pickling.dumps(values, _MAX_VALUE_BYTES)
            except Exception as error:
                raise Error(f"They could not be pickled: {type(error).__name__}.") from None
        sources = {name: text for name, text in sorted(tracebacks.sources.items()) if name in file_names}
        modules = self._submodules(values)
        head = pickle.dumps((sources, modules))
        if len(MAGIC_NUMBER) + len(head) + len(data) > _MAX_BYTES:
            head = pickle.dumps((dict.fromkeys(sources, ""), modules))
        return MAGIC_NUMBER + head + data

    def _thin_out(self, values: _Values) -> None:
        sizes, lost = {}, {}
        for name, value in values.items():
            try:
                sizes[name] = len(pickling.dumps({name: value}, _MAX_VALUE_BYTES)[0])
            except pickling.TooLarge:
                lost[name] = "too large"
            except Exception:
                lost[name] = type(value).__name__
        total = 0
        for name in sorted(sizes, key=sizes.__getitem__):
            total += sizes[name]
            if total > _MAX_VALUE_BYTES:
                lost[name] = "too large"
        # Every `with open(...) as f` leaves a closed file behind, which nobody will miss.
        missed = [f"{name} ({reason})" for name, reason in lost.items() if not _is_closed(values[name])]
        for name in lost:
            del values[name]
        if missed:
            more = ", and more" if len(missed) > _MAX_NAMED else ""
            self.notes.append(f"Not kept for later programs: {', '.join(missed[:_MAX_NAMED])}{more}.")

    def _submodules(self, values: _Values) -> list[str]:
        """`import a.b` makes only `a` a variable, and loading that does not load `a.b`."""
        if len(sys.modules) == self._module_count:
            return []
        roots = {value.__name__ for value in values.values() if isinstance(value, ModuleType)}
        return [name for name in list(sys.modules)[self._module_count :] if name.partition(".")[0] in roots]


def _is_closed(value: object) -> bool:
    return isinstance(value, io.IOBase) and value.closed


def _differs(one: object, other: object) -> bool:
    try:
        return pickling.dumps(one, _MAX_BYTES)[0] != pickling.dumps(other, _MAX_BYTES)[0]
    except Exception:
        return True
