"""A program's files and databases. The instance ends with no exit, which would have closed them."""

import builtins
import gc
import gzip
import io
import os
import sqlite3
import sys
import weakref
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from toolcell import fs

_files: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_databases: weakref.WeakSet[sqlite3.Connection] = weakref.WeakSet()
_WRAPPERS = (gzip.GzipFile, io.TextIOWrapper, zipfile.ZipFile)
_open: Any = io.open
_connect: Any = sqlite3.connect


class Connection(sqlite3.Connection):
    """The base class takes no weak reference."""


def open(*arguments: Any, **options: Any) -> Any:
    file = _open(*arguments, **options)
    _files[id(file)] = file
    return file


def connect(database: Any, *arguments: Any, uri: bool = False, **options: Any) -> sqlite3.Connection:
    name = os.fsdecode(database)
    address = name if uri and name.startswith("file:") else f"file:{quote(name)}"
    path = unquote(urlsplit(address).path)
    if path not in ("", ":memory:") and not _is_writable(path):
        # SQLite's lock is a folder beside the file, which cannot be made here.
        database, uri = f"{address}{'&' if '?' in address else '?'}mode=ro&vfs=unix-none", True
    connection: sqlite3.Connection = _connect(
        database, *arguments, uri=uri, **{"factory": Connection} | options
    )
    # A large sort would otherwise need a temporary file.
    connection.execute("PRAGMA temp_store = memory")
    _databases.add(connection)
    return connection


def _is_writable(path: str) -> bool:
    whole = os.path.abspath(path)
    return any(each.writable and whole.startswith(os.path.join(each.path, "")) for each in fs.granted_dirs())


def install() -> None:
    for module in (builtins, io):
        vars(module)["open"] = open
    for module in (sqlite3, sqlite3.dbapi2):
        vars(module)["connect"] = connect


def close_all(variables: Iterable[object]) -> list[str]:
    """Does what Python's exit would do, and gives the errors."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    errors = []
    # A wrapper, such as a GzipFile, must write its last bytes before the file under it closes.
    wrappers = [each for each in variables if isinstance(each, _WRAPPERS)]
    # A database keeps its lock until its last cursor is closed.
    databases = list(_databases)
    holders = gc.get_referrers(*databases) if databases else []
    for cursor in (each for each in holders if isinstance(each, sqlite3.Cursor)):
        with suppress(sqlite3.Error):
            cursor.close()
    for each in [*wrappers, *reversed(list(_files.values())), *databases]:
        try:
            each.close()
        except Exception as error:
            errors.append(f"A file that was left open could not be closed: {error}")
    return errors
