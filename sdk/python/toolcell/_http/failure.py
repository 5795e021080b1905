"""What the model reads when a request fails.

A message names only the origin, because a path or a query may hold a key.
"""

from .._errors import Denied, Error
from .url import Url

# The messages, keyed by the cases of `wasi:http`'s `error-code`.
_REFUSALS = {
    "HttpRequestDenied": (
        "it is outside this tool's grants or limits. Do without it, or ask the operator to allow it."
    ),
    "DestinationIpProhibited": "its address is not public. Use another, or ask the operator to allow it.",
}
_EXPLANATIONS = {
    ("DnsError", "DestinationNotFound"): "the host name was not found. Check its spelling.",
    ("DnsTimeout",): "looking up the host name took too long. Try again later.",
    ("DestinationUnavailable", "DestinationIpUnroutable", "ConnectionRefused"): (
        "the server cannot be reached. Check the host and port, or try again later."
    ),
    ("ConnectionTimeout",): "connecting took too long. Try again later.",
    ("ConnectionReadTimeout", "ConnectionWriteTimeout", "HttpResponseTimeout"): (
        "it timed out, though the server may have acted on it. Try again if repeating it is safe."
    ),
    ("ConnectionTerminated", "HttpResponseIncomplete"): (
        "the connection ended before the response did. Try again if repeating it is safe."
    ),
    ("ConnectionLimitReached",): "too many connections are open. Try again later.",
    ("TlsCertificateError",): ("the server's certificate is not trusted. Use another source."),
    ("TlsProtocolError", "TlsAlertReceived"): (
        "no secure connection could be made. Check the scheme and port, or use another source."
    ),
    ("HttpRequestLengthRequired",): "it needs a content length. Send it with a body.",
    ("HttpRequestBodySize",): "its body is over the limit. Send less.",
    ("HttpRequestMethodInvalid",): "its method is not valid. Use one such as GET.",
    ("HttpRequestUriInvalid",): "its URL is not valid or is too long. Check the URL.",
    ("HttpRequestUriTooLong",): "its URL is too long. Shorten it.",
    (
        "HttpRequestHeaderSectionSize",
        "HttpRequestHeaderSize",
        "HttpRequestTrailerSectionSize",
        "HttpRequestTrailerSize",
    ): "its headers are too large. Send fewer or shorter ones.",
    ("HttpResponseBodySize",): "the response is over the limit. Ask for something smaller.",
    (
        "HttpResponseHeaderSectionSize",
        "HttpResponseHeaderSize",
        "HttpResponseTrailerSectionSize",
        "HttpResponseTrailerSize",
    ): "the response's headers are too large. Use another source.",
    ("HttpResponseTransferCoding", "HttpResponseContentCoding"): (
        "the response has an encoding that is not accepted. Use another source."
    ),
    ("HttpUpgradeFailed", "HttpProtocolError"): (
        "the server did not answer in valid HTTP. Check the scheme and port, or use another source."
    ),
    ("LoopDetected",): "it was sent round in a loop. Try another URL.",
    ("ConfigurationError",): "the host's network settings are wrong. Tell the operator.",
}


class Failed(Error):
    """A request that failed. `code` is the case of `error-code`, if the host gave one."""

    code = ""


def failed(url: Url, explanation: str, code: str = "") -> Error:
    failure = Failed(f"The request to {url.origin} failed: {explanation}")
    failure.code = code
    return failure


def from_code(url: Url, code: str) -> Error:
    if code in _REFUSALS:
        return Denied(f"The request to {url.origin} was refused: {_REFUSALS[code]}")
    for names, explanation in _EXPLANATIONS.items():
        if code in names:
            return failed(url, explanation, code)
    return failed(url, "the host had an internal error. Try again, and tell the operator if it lasts.")


def from_status(url: Url, status: int, retry_after: str) -> Error:
    if status in (429, 503) and retry_after.isdecimal() and len(retry_after) < 10:
        advice = f"Try again in {int(retry_after)} s."
    elif status in (401, 403, 407):
        advice = "Use another source, or ask the operator to check the credentials."
    elif status in (404, 410):
        advice = "Check the URL."
    elif status in (408, 429) or status >= 500:
        advice = "Try again later."
    else:
        advice = "Change the request before trying again."
    return failed(url, f"the server answered with status {status}. {advice}")
