"""A blocking HTTP client. Ask for each origin with `need.http`.

A request that the host refuses raises `Denied`. Errors name the origin, and never the path or the
query. Bodies are not decompressed, and there is no `user-agent` unless you set one.
"""

import re
import time
from collections.abc import Mapping
from json import dumps
from typing import TypedDict, Unpack
from urllib.parse import urlencode

from ._errors import Error, InvalidInput
from ._http.hop import Hop
from ._http.response import Response
from ._http.url import parse

__all__ = ["Response", "delete", "get", "head", "patch", "post", "put", "request", "send_if_stopped"]

_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class _Options(TypedDict, total=False):
    query: Mapping[str, object] | None
    headers: Mapping[str, str] | None
    body: bytes | str
    json: object
    timeout: float | None
    redirects: int


def request(
    method: str,
    url: str,
    *,
    query: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
    body: bytes | str = b"",
    json: object = None,
    timeout: float | None = None,
    redirects: int = 10,
) -> Response:
    """Sends a request and waits for the response's headers, whatever the status.

    Args:
        method: Sent in upper case.
        url: An `http` or `https` URL.
        query: Encoded and appended to the URL's query. A list repeats the name, and None is left out.
        headers: `content-length` always comes from the body.
        body: Text is sent as UTF-8.
        json: In place of `body`. Sets `content-type` to `application/json` unless it is set.
        timeout: Seconds until the end of the response's body, redirects included. Without it, only
            the call's own timeout applies.
        redirects: How many to follow; one more is an error. With 0, a redirect is returned like any
            other response. A 303, or a 301 or 302 after `POST`, turns the request into a `GET` with
            no body. `authorization` and `cookie` are dropped when the origin changes.
    """
    if not _TOKEN.fullmatch(method):
        raise InvalidInput(f'"{method}" is not an HTTP method. Use one such as GET.')
    try:
        target = parse(url, _encode_query(query or {}))
    except ValueError as error:
        raise InvalidInput(f"The URL is wrong: {error}. Give one like https://example.com/page.") from None
    fields = {}
    for name, value in (headers or {}).items():
        if not _TOKEN.fullmatch(name) or _CONTROL.search(value):
            raise InvalidInput(f'The header "{name}" has a character that HTTP forbids. Remove it.')
        fields[name.lower()] = value
    if json is not None:
        if body:
            raise TypeError("a request takes `body` or `json`, not both")
        try:
            body = dumps(json, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        except (TypeError, ValueError) as error:
            raise Error(f"The request cannot be written as JSON: {error}") from None
        fields.setdefault("content-type", "application/json")
    data = body.encode() if isinstance(body, str) else bytes(memoryview(body))
    deadline = None if timeout is None else time.monotonic() + timeout
    return Hop(method.upper(), target, fields, data).send(redirects, deadline)


def send_if_stopped(
    method: str,
    url: str,
    *,
    query: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
    body: bytes | str = b"",
    json: object = None,
) -> None:
    """Leaves a request with the host, which sends it only if this call is stopped before it returns.

    A timeout or a client that goes away stops a call, and no `finally` block runs then. Use this to
    cancel work at a server. A call can leave four, of 64 KiB each. The options are those of `request`.
    """
    marked = {**(headers or {}), "toolcell-if-stopped": "true"}
    request(method, url, query=query, headers=marked, body=body, json=json, redirects=0).close()


def _encode_query(query: Mapping[str, object]) -> str:
    pairs = []
    for name, values in query.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if value is not None:
                pairs.append((name, str(value).lower() if isinstance(value, bool) else value))
    return urlencode(pairs)


def get(url: str, **options: Unpack[_Options]) -> Response:
    """Sends a `GET` request, with the options of `request`."""
    return request("GET", url, **options)


def head(url: str, **options: Unpack[_Options]) -> Response:
    """Sends a `HEAD` request, with the options of `request`."""
    return request("HEAD", url, **options)


def post(url: str, **options: Unpack[_Options]) -> Response:
    """Sends a `POST` request, with the options of `request`."""
    return request("POST", url, **options)


def put(url: str, **options: Unpack[_Options]) -> Response:
    """Sends a `PUT` request, with the options of `request`."""
    return request("PUT", url, **options)


def patch(url: str, **options: Unpack[_Options]) -> Response:
    """Sends a `PATCH` request, with the options of `request`."""
    return request("PATCH", url, **options)


def delete(url: str, **options: Unpack[_Options]) -> Response:
    """Sends a `DELETE` request, with the options of `request`."""
    return request("DELETE", url, **options)
