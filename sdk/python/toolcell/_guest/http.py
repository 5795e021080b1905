"""Sends one request through `wasi:http`.

Dropping a resource before its children traps, so each is entered on a stack that closes in reverse.
"""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from .._errors import Error
from .._http.failure import failed, from_code
from .._http.hop import Hop
from .._http.response import Response
from . import Err, interface

_types = interface("http_types")
_handler = interface("outgoing_handler")
_poll = interface("poll").poll
_clock = interface("monotonic_clock")
_Closed = interface("streams").StreamError_Closed
_Ok = __import__("componentize_py_types").Ok

_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH")
_MAX_WAIT = 10**9

# Each step yields the events of which it needs one, so that a caller can block on them or await them.
_Events = tuple[Any, ...]

# If a response in a reference cycle were their only owner, the collector would drop them in any order.
_open: set[ExitStack] = set()


class _Exchange:
    """A request that is under way, and then the body of its response."""

    def __init__(self, hop: Hop, deadline: float | None) -> None:
        self._hop, self._url, self._deadline = hop, hop.url, deadline
        self._resources = ExitStack()
        _open.add(self._resources)
        self._response: Any = None

    def send(self) -> Generator[_Events, None, None]:
        request = self._request()
        # Opening a body that stays empty would make a `GET` chunked.
        body = request.body() if self._hop.body else None
        # Nothing drains the body until the request is under way.
        self._pending = self._hold(_handler.handle(request, self._options()))
        self._answered = self._hold(self._pending.subscribe())
        if body is not None:
            with body.write() as stream, stream.subscribe() as writable:
                is_written = yield from self._write(stream, writable)
            if is_written:
                _types.OutgoingBody.finish(body, None)
            else:
                # The body is kept, since dropping it would abort the connection and the rest of the response.
                self._hold(body)
        while self._response is None:
            yield (self._answered,)
            self._take_response()

    def response(self) -> Response:
        with self._response.headers() as fields:
            headers = [(name, value.decode("utf-8", "surrogateescape")) for name, value in fields.entries()]
        self._stream = self._hold(self._hold(self._response.consume()).stream())
        self._readable = self._hold(self._stream.subscribe())
        return Response(self._url, self._response.status(), headers, self)

    def read(self, size: int) -> bytes:
        while True:
            self.wait(self._readable)
            try:
                chunk: bytes = self._stream.read(size)
            except Err as error:
                if isinstance(error.value, _Closed):
                    return b""
                code = _types.http_error_code(error.value.value)
                raise self.explain(code or _types.ErrorCode_HttpResponseIncomplete()) from None
            if chunk:
                return chunk

    async def until_readable(self) -> None:
        await _wait_async(self._readable)

    def close(self) -> None:
        self._resources.close()
        _open.discard(self._resources)

    def __del__(self) -> None:
        self.close()

    def explain(self, code: object) -> Error:
        return from_code(self._url, type(code).__name__.removeprefix("ErrorCode_"))

    def _hold(self, resource: Any) -> Any:
        return self._resources.enter_context(resource)

    def _options(self) -> Any:
        connect, read = self._hop.connect_timeout, self._hop.read_timeout
        if connect is None and read is None:
            return None
        options = _types.RequestOptions()
        options.set_connect_timeout(_duration(connect))
        options.set_first_byte_timeout(_duration(read))
        options.set_between_bytes_timeout(_duration(read))
        return options

    def _request(self) -> Any:
        fields, url, method = _types.Fields(), self._url, self._hop.method
        for name, value in self._hop.headers.items():
            try:
                fields.append(name, value.encode("utf-8", "surrogateescape"))
            except Err:
                raise failed(url, f'the host does not accept its "{name}" header. Leave that out.') from None
        request = _types.OutgoingRequest(fields)
        known = getattr(_types, f"Method_{method.title()}")() if method in _METHODS else None
        try:
            request.set_method(known or _types.Method_Other(method))
            request.set_scheme(_types.Scheme_Https() if url.scheme == "https" else _types.Scheme_Http())
            request.set_authority(url.authority)
            request.set_path_with_query(url.path_with_query)
        except Err:
            raise from_code(url, "HttpRequestUriInvalid") from None
        return request

    def _write(self, stream: Any, writable: Any) -> Generator[_Events, None, bool]:
        """Returns false if the server wants no more. Its response, or the lack of one, then says why."""
        data, sent = self._hop.body, 0
        try:
            while sent < len(data):
                if not (yield from self._wait_to_write(writable)):
                    return False
                chunk = data[sent : sent + stream.check_write()]
                stream.write(chunk)
                sent += len(chunk)
            stream.flush()
        except Err:
            # A host may close the stream as soon as it has the stated length, which is no failure.
            return sent == len(data)
        return (yield from self._wait_to_write(writable))

    def _wait_to_write(self, writable: Any) -> Generator[_Events, None, bool]:
        """Returns false once the server has turned the request down, after which it may never read on."""
        if self._response is None:
            yield writable, self._answered
            self._take_response()
        if self._response is not None and self._response.status() >= 300:
            return False
        yield (writable,)
        return True

    def _take_response(self) -> None:
        if (taken := self._pending.get()) is None:
            return
        if not isinstance(taken.value, _Ok):
            raise self.explain(taken.value.value)
        self._response = self._hold(taken.value.value)

    def wait(self, *events: Any) -> None:
        """The timeouts of `request-options` restart with each chunk, so a trickle would never reach them."""
        if self._deadline is None:
            _poll(list(events))
            return
        left = min(self._deadline - time.monotonic(), _MAX_WAIT)
        if left > 0:
            with _clock.subscribe_duration(int(left * 1e9)) as timer:
                if list(_poll([timer, *events])) != [0]:
                    return
        raise from_code(self._url, "HttpResponseTimeout")


def _duration(seconds: float | None) -> int | None:
    return None if seconds is None else int(min(max(seconds, 0), _MAX_WAIT) * 1e9)


async def _wait_async(*events: Any) -> None:
    from asyncio import get_running_loop

    await get_running_loop().wait_for_any(*events)  # type: ignore[attr-defined]


@contextmanager
def _closed_on_failure(exchange: _Exchange) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        failure = exchange.explain(error.value) if isinstance(error, Err) else None
        exchange.close()
        if failure:
            raise failure from None
        raise


def _send(hop: Hop, deadline: float | None) -> Response:
    exchange = _Exchange(hop, deadline)
    with _closed_on_failure(exchange), closing(exchange.send()) as steps:
        for events in steps:
            exchange.wait(*events)
        return exchange.response()


async def send_async(hop: Hop) -> Response:
    exchange = _Exchange(hop, None)
    with _closed_on_failure(exchange), closing(exchange.send()) as steps:
        for events in steps:
            await _wait_async(*events)
        return exchange.response()


BACKEND = _send
