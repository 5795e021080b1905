"""Storage that outlives a call, separate for each plugin and caller. Ask for it with `need.key_value`.

Without the grant, every function raises `Denied`.
"""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from ._errors import Error
from ._host import backend

__all__ = ["Transaction", "delete", "get", "get_json", "increment", "keys", "set", "set_json", "transaction"]

_T = TypeVar("_T")


def get(key: str) -> bytes | None:
    """The value of a key, if it has one."""
    value: bytes | None = backend("kv").get(_checked(key))
    return value


def set(key: str, value: bytes | str) -> None:
    """Sets the value of a key. Text is stored as UTF-8. If it depends on the old value, use `transaction`."""
    backend("kv").set(_checked(key), _bytes(value))


def delete(key: str) -> None:
    """Removes a key. One that is already absent is no error."""
    backend("kv").delete(_checked(key))


def keys() -> list[str]:
    """Every key, sorted."""
    return sorted(backend("kv").keys())


def increment(key: str, delta: int = 1) -> int:
    """Adds to a counter atomically, and gives the sum. It starts at 0 and is kept as decimal text."""
    if not isinstance(delta, int) or not 0 <= delta < 2**64:
        raise ValueError(f"a counter grows by a whole number from 0 to 2**64 - 1, unlike {delta!r}")
    return int(backend("kv").increment(_checked(key), delta))


def get_json(key: str) -> Any:
    """The value of a key, read as JSON, or None if it has none."""
    return _from_json(key, get(key))


def set_json(key: str, value: object) -> None:
    """Sets the value of a key, written as JSON."""
    set(key, _to_json(key, value))


class Transaction:
    """What one run of a `transaction` has read and will write. Its reads see its own writes."""

    def __init__(self) -> None:
        self._read: dict[str, bytes | None] = {}
        self._written: dict[str, bytes | None] = {}

    def get(self, key: str) -> bytes | None:
        if key in self._written:
            return self._written[key]
        if key not in self._read:
            self._read[key] = get(key)
        return self._read[key]

    def get_json(self, key: str) -> Any:
        return _from_json(key, self.get(key))

    def set(self, key: str, value: bytes | str) -> None:
        self._written[_checked(key)] = _bytes(value)

    def set_json(self, key: str, value: object) -> None:
        self.set(key, _to_json(key, value))

    def delete(self, key: str) -> None:
        self._written[_checked(key)] = None


def transaction(work: Callable[[Transaction], _T]) -> _T:
    """Runs `work`, and then makes all its writes together, unless a key that it read has changed meanwhile.

    Then it runs `work` again, so give that no other effects. If `work` raises, nothing is written.
    It may read 1,000 keys and 16 MiB, and write as much.
    """
    while True:
        attempt = Transaction()
        try:
            outcome = work(attempt)
        except Exception:
            # The reads are checked even so, since the error may come from reading inconsistent values.
            if backend("kv").commit(attempt._read, {}):
                raise
        else:
            if backend("kv").commit(attempt._read, attempt._written):
                return outcome


def _bytes(value: bytes | str) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(memoryview(value))


def _from_json(key: str, value: bytes | None) -> Any:
    try:
        return None if value is None else json.loads(value)
    except ValueError as error:
        raise Error(f'The stored "{key}" is not the expected JSON ({error}). Replace or delete it.') from None


def _to_json(key: str, value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise Error(f'The value for "{key}" cannot be written as JSON: {error}') from None


def _checked(key: str) -> str:
    # Anything but Unicode text would trap on its way to the host.
    if not isinstance(key, str):
        raise TypeError(f"a key is str, not {type(key).__name__}")
    key.encode()
    return key
