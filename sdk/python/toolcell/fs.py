"""The directories that the operator granted. Read and write in them with `open` and `pathlib`."""

from dataclasses import dataclass
from pathlib import Path

from ._host import backend

__all__ = ["GrantedDir", "granted_dirs"]


@dataclass(frozen=True)
class GrantedDir:
    """A directory that the plugin may use, at the path where the plugin sees it."""

    path: Path
    writable: bool


def granted_dirs() -> list[GrantedDir]:
    """The directories granted to this call."""
    return list(backend("fs")())
