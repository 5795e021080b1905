"""Early output through `toolcell:host/output`."""

from . import interface, valid

_write_to_host = interface("host_output").write


def _write(text: str) -> None:
    _write_to_host(text if text.isascii() else valid(text))


BACKEND = _write
