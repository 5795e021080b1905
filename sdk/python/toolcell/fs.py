"""The directories that the operator granted. Read in them with `open` and `pathlib`.

Write with `write` or `commit`: a call that is stopped in the middle of an ordinary write leaves half a file.
"""

import os
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from ._errors import Error
from ._host import backend

__all__ = ["ABSENT", "ANYTHING", "Change", "Conflict", "GrantedDir", "commit", "granted_dirs", "write"]


@dataclass(frozen=True)
class GrantedDir:
    """A directory that the plugin may use, at the path where the plugin sees it."""

    path: Path
    writable: bool


class _State(Enum):
    ANYTHING = "anything"
    ABSENT = "absent"


ANYTHING = _State.ANYTHING
ABSENT = _State.ABSENT


class Conflict(Error):
    """A file was not as expected. Reading it again and retrying may succeed."""


@dataclass(frozen=True)
class Change:
    """The new state of one file. Text is stored as UTF-8.

    Attributes:
        path: Missing directories are made. A write follows a symlink there, and a removal does not.
        contents: None removes the file.
        expected: What must be there now. Give the bytes that you read, and no other writer's edit is lost.
        moved_from: The path of another change, whose old file gives this one its permissions.
    """

    path: str | os.PathLike[str]
    contents: bytes | str | None
    expected: bytes | str | _State = ANYTHING
    moved_from: str | os.PathLike[str] | None = None


@dataclass(frozen=True)
class _Checked:
    """A change as the host takes it."""

    path: str
    follow_symlink: bool
    contents: bytes | None
    expected: bytes | _State
    moved_from: int | None


def granted_dirs() -> list[GrantedDir]:
    """The directories granted to this call."""
    return list(backend("fs").granted_dirs())


def write(path: str | os.PathLike[str], contents: bytes | str) -> None:
    """Makes or replaces a file, whole or not at all. It keeps its permissions."""
    commit(Change(path, _bytes(contents)))


def commit(*changes: Change) -> None:
    """Makes up to 1,000 changes to different files, together or not at all.

    That holds even if the call times out, its client leaves or the host is killed.
    """
    paths = [_path(change.path) for change in changes]
    backend("fs").commit([_check(change, path, paths) for change, path in zip(changes, paths, strict=True)])


def _check(change: Change, path: str, paths: list[str]) -> _Checked:
    source = None if change.moved_from is None else _path(change.moved_from)
    if source is not None and source not in paths:
        raise ValueError(f"{path} moves from {source}, so another change must remove or replace that")
    return _Checked(
        path=path,
        follow_symlink=change.contents is not None and source is None,
        contents=None if change.contents is None else _bytes(change.contents),
        expected=change.expected if isinstance(change.expected, _State) else _bytes(change.expected),
        moved_from=None if source is None else paths.index(source),
    )


def _path(path: str | os.PathLike[str]) -> str:
    # Anything but Unicode text would trap on its way to the host.
    return os.path.join(os.getcwd(), path).encode().decode()


def _bytes(data: bytes | str) -> bytes:
    return data.encode() if isinstance(data, str) else bytes(memoryview(data))
