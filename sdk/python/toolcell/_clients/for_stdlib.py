"""Adapts `http.client` and `urllib.request`."""

import sys
from typing import Any

from .._errors import Denied
from .._http.failure import Failed
from .host_socket import HostSocket
from .transport import Patches, kind_of, refusal_class


def adapt_http_client(client: Any) -> Patches:
    def connect(self: Any) -> None:
        self.sock = HostSocket("http", self)

    def connect_securely(self: Any) -> None:
        self.sock = HostSocket("https", self)

    yield client.HTTPConnection, "connect", connect
    # Without `ssl`, the module leaves this class out, and urllib then knows no `https` URLs.
    if not hasattr(client, "HTTPSConnection"):

        class HTTPSConnection(client.HTTPConnection):  # type: ignore[misc]
            default_port = client.HTTPS_PORT

            def __init__(self, *arguments: Any, context: object = None, **options: Any) -> None:
                super().__init__(*arguments, **options)

        yield client, "HTTPSConnection", HTTPSConnection
        yield client, "_create_https_context", lambda version: None
    yield client.HTTPSConnection, "connect", connect_securely


def adapt_urllib(request: Any) -> Patches:
    url_error = sys.modules["urllib.error"].URLError
    refusal, original = refusal_class(url_error), request.AbstractHTTPHandler.do_open
    # `URLError` would put its own words around the message.
    refusal.__str__ = Exception.__str__

    def do_open(*arguments: Any, **options: Any) -> Any:
        try:
            return original(*arguments, **options)
        except Denied as error:
            raise refusal(str(error)) from None
        except OSError as error:
            # urllib wraps a failure to connect only while it sends, and the host connects later than that.
            if isinstance(error.__cause__, Failed) and not kind_of(error.__cause__).startswith("read"):
                raise url_error(error) from error
            raise

    yield request.AbstractHTTPHandler, "do_open", do_open
