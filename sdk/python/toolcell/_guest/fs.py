"""The granted directories, through `wasi:filesystem`."""

from collections.abc import Iterator
from pathlib import Path

from ..fs import GrantedDir
from . import interface

_preopens = interface("preopens")
_flags = interface("filesystem_types").DescriptorFlags


def _granted_dirs() -> Iterator[GrantedDir]:
    for directory, path in _preopens.get_directories():
        yield GrantedDir(Path(path), _flags.MUTATE_DIRECTORY in directory.get_flags())


BACKEND = _granted_dirs
