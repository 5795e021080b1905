"""The socket of an `http.client` connection, on which urllib, urllib3 and requests are built."""

import io
from typing import Any

from .._host import backend
from .._http.failure import Failed
from .._http.hop import Hop
from .._http.response import Response
from .transport import headers_of, kind_of, to_hop, unsupported


class HostSocket:
    """Takes one HTTP/1.1 request, and hands it to the host when its response is first read."""

    def __init__(self, scheme: str, connection: Any) -> None:
        if connection._tunnel_host:
            raise unsupported("a proxy")
        host = f"[{connection.host}]" if ":" in connection.host else connection.host
        self._origin = f"{scheme}://{host}:{connection.port}"
        self._written = io.BytesIO()
        self.settimeout(connection.timeout)
        self._connect_timeout = self._timeout

    def settimeout(self, timeout: object) -> None:
        # A connection with no timeout has a marker object in its place.
        self._timeout = timeout if isinstance(timeout, int | float) else None

    def sendall(self, data: bytes) -> None:
        self._written.write(data)

    def makefile(self, mode: str) -> io.BufferedReader:
        written = self._written
        written.seek(0)
        method, target, _ = written.readline().decode("latin-1").split(" ")
        if not target.startswith("/"):
            raise unsupported("a proxy")
        headers: list[tuple[bytes, bytes]] = []
        while line := written.readline().rstrip(b"\r\n"):
            if line[:1] in b" \t":
                headers[-1] = headers[-1][0], headers[-1][1] + line
            else:
                name, _, value = line.partition(b":")
                headers.append((name, value.strip()))
        is_chunked = any(name.lower() == b"transfer-encoding" for name, _ in headers)
        body = _join_chunks(written) if is_chunked else written.read()
        timeouts = self._connect_timeout, self._timeout
        return io.BufferedReader(_Reply(to_hop(method, self._origin + target, headers, body, timeouts)))

    def close(self) -> None:
        """As with a real socket, the file of the response stays open."""
        self._written.close()


def _join_chunks(written: io.BytesIO) -> bytes:
    chunks = []
    while size := int(written.readline().partition(b";")[0], 16):
        chunks.append(written.read(size))
        written.readline()
    return b"".join(chunks)


class _Reply(io.RawIOBase):
    """The host's response as HTTP/1.1."""

    def __init__(self, hop: Hop) -> None:
        self._hop = hop
        self._response: Response | None = None
        self._head = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            if self._response is None:
                self._response = backend("http")(self._hop, None)
                self._head = io.BytesIO(_head_of(self._response))
            data = self._head.read(len(buffer)) or self._response._read_some(len(buffer))
        except Failed as failure:
            is_timeout = kind_of(failure) in ("connect_timeout", "read_timeout")
            raise (TimeoutError if is_timeout else ConnectionError)(str(failure)) from failure
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if self._response:
            self._response.close()
        super().close()


def _head_of(response: Response) -> bytes:
    from http.client import responses

    status = f"HTTP/1.1 {response.status} {responses.get(response.status, '')}".encode()
    fields = (name + b": " + value for name, value in headers_of(response))
    return b"\r\n".join([status, *fields, b"connection: close", b"", b""])
