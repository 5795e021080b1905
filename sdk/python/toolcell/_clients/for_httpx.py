"""Adapts httpx, and its fork httpx2, through their default transports."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from .._errors import Denied
from .._host import backend
from .._http.failure import Failed
from .._http.hop import Hop
from .._http.response import Response
from .transport import Patches, check_tls_options, headers_of, kind_of, refusal_class, to_hop, unsupported

_CHUNK = 64 * 1024


def adapt(httpx: Any) -> Patches:
    refusal = refusal_class(httpx.ConnectError)
    errors = {
        "connect": httpx.ConnectError,
        "connect_timeout": httpx.ConnectTimeout,
        "tls": httpx.ConnectError,
        "read": httpx.ReadError,
        "read_timeout": httpx.ReadTimeout,
    }

    @contextmanager
    def as_httpx_errors() -> Iterator[None]:
        try:
            yield
        except Denied as error:
            raise refusal(str(error)) from None
        except Failed as failure:
            raise errors[kind_of(failure)](str(failure)) from failure

    class Body(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, response: Response) -> None:
            self._response = response

        def __iter__(self) -> Iterator[bytes]:
            while chunk := self._read():
                yield chunk

        async def __aiter__(self) -> AsyncIterator[bytes]:
            while True:
                await self._response._until_readable()
                if not (chunk := self._read()):
                    return
                yield chunk

        def _read(self) -> bytes:
            with as_httpx_errors():
                return self._response._read_some(_CHUNK)

        def close(self) -> None:
            self._response.close()

        async def aclose(self) -> None:
            self.close()

    def hop_of(request: Any, body: bytes) -> Hop:
        if request.url.scheme not in ("http", "https"):
            raise httpx.UnsupportedProtocol("The URL must start with http:// or https://.")
        timeouts = request.extensions.get("timeout", {})
        # The client has already made a header of any user name and password.
        url = f"{request.url.scheme}://{request.url.netloc.decode()}{request.url.raw_path.decode()}"
        waits = timeouts.get("connect"), timeouts.get("read")
        return to_hop(request.method, url, request.headers.raw, body, waits)

    def from_host(response: Response) -> Any:
        return httpx.Response(response.status, headers=headers_of(response), stream=Body(response))

    def __init__(self: Any, verify: object = True, cert: object = None, *_: object, **options: Any) -> None:
        """The original needs `ssl`. Its options for pools and protocols are the host's to choose."""
        check_tls_options(verify, cert)
        if options.get("proxy") or options.get("uds"):
            raise unsupported("a proxy" if options.get("proxy") else "a Unix socket")
        self._connect_retries = options.get("retries", 0)

    def may_retry(transport: Any, failure: Failed, failures: int) -> bool:
        # In a native test, a transport can be older than these patches.
        return not kind_of(failure).startswith("read") and failures <= getattr(
            transport, "_connect_retries", 0
        )

    def handle_request(self: Any, request: Any) -> Any:
        hop, failures = hop_of(request, b"".join(request.stream)), 0
        with as_httpx_errors():
            while True:
                try:
                    return from_host(backend("http")(hop, None))
                except Failed as failure:
                    if not may_retry(self, failure, failures := failures + 1):
                        raise

    async def handle_async_request(self: Any, request: Any) -> Any:
        hop, failures = hop_of(request, b"".join([chunk async for chunk in request.stream])), 0
        with as_httpx_errors():
            while True:
                try:
                    return from_host(await backend("async_http")(hop))
                except Failed as failure:
                    if not may_retry(self, failure, failures := failures + 1):
                        raise

    yield httpx.HTTPTransport, "handle_request", handle_request
    yield httpx.AsyncHTTPTransport, "handle_async_request", handle_async_request
    for transport, base, names in (
        (httpx.HTTPTransport, httpx.BaseTransport, ("__enter__", "__exit__", "close")),
        (httpx.AsyncHTTPTransport, httpx.AsyncBaseTransport, ("__aenter__", "__aexit__", "aclose")),
    ):
        yield transport, "__init__", __init__
        # There is no pool to open or close.
        yield from ((transport, name, getattr(base, name)) for name in names)
