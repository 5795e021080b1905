"""Storage through `wasi:keyvalue` and `toolcell:host/storage`."""

from collections.abc import Callable
from typing import Any

from .._errors import Denied, Error
from . import Err, interface

_store = interface("kv_store")
_atomics = interface("kv_atomics")
_storage = interface("host_storage")
_BUCKET = "default"


def _with_bucket(action: Callable[[Any], object]) -> object:
    try:
        with _store.open(_BUCKET) as bucket:
            return action(bucket)
    except Err as error:
        cause = error.value
    if isinstance(cause, _store.Error_AccessDenied):
        raise Denied("This tool has no storage. Do without it, or ask the operator to grant it.")
    if isinstance(cause, _store.Error_NoSuchStore):
        raise Error("Storage failed: the host has no default bucket. Tell the operator.")
    raise Error(f"Storage failed: {cause.value}")


def _all_keys(bucket: Any) -> set[str]:
    # A key that another call writes meanwhile may be on two pages.
    keys: set[str] = set()
    cursor = None
    while True:
        page = bucket.list_keys(cursor)
        keys.update(page.keys)
        if (cursor := page.cursor) is None:
            return keys


class _Store:
    def get(self, key: str) -> object:
        return _with_bucket(lambda bucket: bucket.get(key))

    def set(self, key: str, value: bytes) -> None:
        _with_bucket(lambda bucket: bucket.set(key, value))

    def delete(self, key: str) -> None:
        _with_bucket(lambda bucket: bucket.delete(key))

    def keys(self) -> object:
        return _with_bucket(_all_keys)

    def increment(self, key: str, delta: int) -> object:
        return _with_bucket(lambda bucket: _atomics.increment(bucket, key, delta))

    def commit(self, expected: dict[str, bytes | None], changes: dict[str, bytes | None]) -> object:
        lists = ([_storage.Entry(*entry) for entry in each.items()] for each in (expected, changes))
        try:
            return _storage.commit(_BUCKET, *lists)
        except Err as error:
            kind = Denied if error.value.kind == _storage.FailureKind.DENIED else Error
            raise kind(error.value.message) from None


BACKEND = _Store()
