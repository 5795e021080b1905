"""The granted directories, through `wasi:filesystem` and `toolcell:host/files`."""

from collections.abc import Iterator
from pathlib import Path

from .._errors import Denied, Error, InvalidInput
from ..fs import ABSENT, Conflict, GrantedDir, _Checked
from . import Err, interface

_preopens = interface("preopens")
_flags = interface("filesystem_types").DescriptorFlags
_files = interface("host_files")
_ERRORS: dict[str, type[Error]] = {"CHANGED": Conflict, "DENIED": Denied, "INVALID": InvalidInput}


def _for_host(change: _Checked) -> object:
    if isinstance(change.expected, bytes):
        expected = _files.Expected_Contents(change.expected)
    else:
        expected = _files.Expected_Absent() if change.expected is ABSENT else _files.Expected_Anything()
    return _files.Change(change.path, change.follow_symlink, expected, change.contents, change.moved_from)


class _Files:
    def granted_dirs(self) -> Iterator[GrantedDir]:
        for directory, path in _preopens.get_directories():
            yield GrantedDir(Path(path), _flags.MUTATE_DIRECTORY in directory.get_flags())

    def commit(self, changes: list[_Checked]) -> None:
        try:
            _files.commit([_for_host(change) for change in changes])
        except Err as error:
            raise _ERRORS.get(error.value.kind.name, Error)(error.value.message) from None


BACKEND = _Files()
