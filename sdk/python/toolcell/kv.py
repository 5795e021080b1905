"""Storage that outlives a call, separate for each plugin and caller. Ask for it with `need.key_value`.

Without the grant, every function raises `Denied`.
"""

import json
from typing import Any

from ._errors import Error
from ._host import backend

__all__ = ["delete", "get", "get_json", "increment", "keys", "set", "set_json"]


def get(key: str) -> bytes | None:
    """The value of a key, if it has one."""
    value: bytes | None = backend("kv").get(_checked(key))
    return value


def set(key: str, value: bytes | str) -> None:
    """Sets the value of a key. Text is stored as UTF-8."""
    backend("kv").set(_checked(key), value.encode() if isinstance(value, str) else bytes(memoryview(value)))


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
    value = get(key)
    try:
        return None if value is None else json.loads(value)
    except ValueError as error:
        raise Error(f'The stored "{key}" is not the expected JSON ({error}). Replace or delete it.') from None


def set_json(key: str, value: object) -> None:
    """Sets the value of a key, written as JSON."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise Error(f'The value for "{key}" cannot be written as JSON: {error}') from None
    set(key, text)


def _checked(key: str) -> str:
    # Anything but Unicode text would trap on its way to the host.
    if not isinstance(key, str):
        raise TypeError(f"a key is str, not {type(key).__name__}")
    key.encode()
    return key
