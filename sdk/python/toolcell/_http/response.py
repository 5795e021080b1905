"""A response, whose body is read on demand."""

import json
import re
from collections.abc import Iterable
from typing import Any, Protocol, Self

from .._errors import Error
from .failure import failed, from_status
from .url import Url

_CHUNK = 64 * 1024
_CHARSET = re.compile(r'charset="?([\w-]+)', re.IGNORECASE)


def _readable(value: str) -> str:
    return value if value.isascii() else value.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


class Body(Protocol):
    def read(self, size: int, /) -> bytes:
        """At most `size` bytes, and none only at the end."""

    def close(self) -> None: ...


class Response:
    """A response. `http.request` and its shorthands make one.

    A body that is cut short is an error, on that read and on every later one.

    Attributes:
        status: The status code, such as 200.
        url: The URL that answered, after any redirects.
        headers: Every header as a lower-case name and a value. A name may repeat.
    """

    def __init__(self, url: Url, status: int, headers: Iterable[tuple[str, str]], body: Body) -> None:
        self.status = status
        self.url = str(url)
        # A byte that is not UTF-8 is a surrogate here, so that another library can be given that byte.
        self._exact_headers = [(name.lower(), value) for name, value in headers]
        self.headers = [(name, _readable(value)) for name, value in self._exact_headers]
        self._url = url
        self._body: Body | None = body
        self._error: Error | None = None
        self._rest: bytes | None = None

    def header(self, name: str) -> str | None:
        """The first value of a header, whatever the case of its name."""
        return next((value for found, value in self.headers if found == name.lower()), None)

    def raise_for_status(self) -> Self:
        """Turns a status of 400 or more into an `Error` that tells the model what to do next."""
        if self.status >= 400:
            raise from_status(self._url, self.status, self.header("retry-after") or "")
        return self

    def read(self, size: int) -> bytes:
        """The next `size` bytes of the body, or fewer at its end."""
        if self._error:
            raise self._error
        chunks = []
        while size > 0 and (chunk := self._read_some(size)):
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)

    def _read_some(self, size: int) -> bytes:
        """What has arrived, up to `size` bytes, and none only at the end."""
        if self._error:
            raise self._error
        try:
            chunk = self._body.read(min(size, _CHUNK)) if self._body else b""
        except Error as error:
            # A stream reports its error once, and after that looks like one that ended well.
            self._error = error
            raise
        if not chunk:
            self.close()
        return chunk

    async def _until_readable(self) -> None:
        # A body in a native test is in memory, and needs no wait.
        if wait := getattr(self._body, "until_readable", None):
            await wait()

    def bytes(self) -> bytes:
        """All of the body that `read` has not taken."""
        if self._rest is None:
            self._rest = self.read(2**62)
        return self._rest

    def text(self) -> str:
        """The body in its stated charset, or else UTF-8, with U+FFFD in place of anything else."""
        charset = _CHARSET.search(self.header("content-type") or "")
        try:
            return self.bytes().decode(charset[1] if charset else "utf-8", "replace")
        except (LookupError, UnicodeError):
            return self.bytes().decode("utf-8", "replace")

    def json(self) -> Any:
        """The body, read as JSON."""
        try:
            return json.loads(self.bytes())
        except ValueError as error:
            explanation = f"the response is not the expected JSON ({error}). Use another source."
            raise failed(self._url, explanation) from None

    def close(self) -> None:
        """Ends the transfer, so that a body that is left unread holds no connection."""
        if self._body:
            self._body.close()
            self._body = None
