"""Standard output and error. Each write goes to the host at once, since a trap would lose a buffer."""

import io
import sys
from collections.abc import Buffer

from toolcell import output


class _Bytes(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, data: Buffer, /) -> int:
        output.write(str(data, "utf-8", "replace"))
        return memoryview(data).nbytes

    def close(self) -> None:
        """A wrapper that is freed closes what it wraps, which another may still use."""


class _Text(io.TextIOBase):
    buffer = _Bytes()
    encoding = "utf-8"

    def writable(self) -> bool:
        return True

    def write(self, text: str, /) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        output.write(text)
        return len(text)

    def close(self) -> None:
        """Standard output stays open, so that a warning can still be written."""

    def reconfigure(self, **options: object) -> None:
        """Programs call this to ask for UTF-8 or no buffering, which they have already."""


def install() -> None:
    stream = _Text()
    vars(sys).update(stdout=stream, stderr=stream, __stdout__=stream, __stderr__=stream, stdin=io.StringIO())
