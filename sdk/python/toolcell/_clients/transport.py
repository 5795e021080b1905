"""What the adapters share: a library's request in the host's form, and the kinds of failure."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from .._errors import Denied, Error, InvalidInput
from .._http.failure import Failed
from .._http.hop import Hop
from .._http.response import Response
from .._http.url import parse

# Attributes to set, each as its owner, its name and its new value.
Patches = Iterator[tuple[object, str, object]]
Kind = Literal["connect", "connect_timeout", "tls", "read", "read_timeout"]

# These describe a connection, and the host makes its own.
_CONNECTION_HEADERS = ("connection", "keep-alive", "te", "transfer-encoding")
_KINDS: dict[Kind, tuple[str, ...]] = {
    "connect": (
        *("DnsError", "DestinationNotFound", "DestinationUnavailable", "DestinationIpUnroutable"),
        *("ConnectionRefused", "ConnectionLimitReached"),
    ),
    "connect_timeout": ("DnsTimeout", "ConnectionTimeout"),
    "tls": ("TlsCertificateError", "TlsProtocolError", "TlsAlertReceived"),
    "read_timeout": ("ConnectionReadTimeout", "ConnectionWriteTimeout", "HttpResponseTimeout"),
}


def to_hop(
    method: str,
    url: str,
    headers: Iterable[tuple[bytes, bytes]],
    body: bytes,
    timeouts: tuple[float | None, float | None],
) -> Hop:
    try:
        target = parse(url)
    except ValueError as error:
        raise InvalidInput(f"The URL is wrong: {error}. Give one like https://example.com/page.") from None
    fields: dict[str, str] = {}
    for raw_name, raw_value in headers:
        name, value = raw_name.decode("latin-1").lower(), raw_value.decode("utf-8", "surrogateescape")
        if name in fields:
            value = fields[name] + ("; " if name == "cookie" else ", ") + value
        if name not in _CONNECTION_HEADERS:
            fields[name] = value
    # The host writes this header itself. One that names another server is left in, for the host to refuse.
    if fields.get("host", "").lower().removesuffix(":443").removesuffix(":80").rstrip(".") == (
        target.authority.removesuffix(":443").removesuffix(":80").rstrip(".")
    ):
        del fields["host"]
    hop = Hop(method, target, fields, body, *timeouts)
    hop.state_length()
    return hop


def headers_of(response: Response) -> list[tuple[bytes, bytes]]:
    return [
        (name.encode(), value.encode("utf-8", "surrogateescape"))
        for name, value in response._exact_headers
        if name not in _CONNECTION_HEADERS
    ]


def kind_of(failure: Failed) -> Kind:
    return next((kind for kind, codes in _KINDS.items() if failure.code in codes), "read")


def refusal_class(base: type[Exception]) -> Any:
    """A `Denied` that a handler for the library's own errors catches too."""
    return type("Denied", (Denied, base), {"__module__": "toolcell"})


def unsupported(option: str) -> Error:
    return Error(
        f"This tool sets {option}, which a plugin cannot do: the host makes each connection, with the"
        " proxy and certificates of its own config. The plugin's author must leave it out."
    )


def check_tls_options(verify: object, cert: object) -> None:
    """The host always verifies, so `verify=False` only errs on the safe side."""
    if cert:
        raise unsupported("a client certificate")
    if verify and verify is not True and not str(verify).replace("\\", "/").endswith("certifi/cacert.pem"):
        raise unsupported("its own certificate authorities")
