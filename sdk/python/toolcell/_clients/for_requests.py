"""Adapts urllib3 through its pools' `ConnectionCls`, and requests, which is built on it."""

from importlib import import_module
from typing import Any

from .._errors import Denied
from .._http.failure import Failed
from .host_socket import HostSocket
from .transport import Patches, check_tls_options, kind_of, refusal_class, unsupported


def adapt_urllib3(urllib3: Any) -> Patches:
    errors = urllib3.exceptions

    class HTTPConnection(urllib3.connection.HTTPConnection):  # type: ignore[misc]
        scheme = "http"

        def connect(self) -> None:
            self.sock = HostSocket(self.scheme, self)
            self.is_verified = self.scheme == "https"

        def getresponse(self) -> Any:
            try:
                return super().getresponse()
            except OSError as error:
                # `Retry` repeats a POST only if it failed to connect, so the kinds must be told apart.
                match isinstance(error.__cause__, Failed) and kind_of(error.__cause__):
                    case "connect":
                        raise errors.NewConnectionError(self, str(error)) from error
                    case "connect_timeout":
                        raise errors.ConnectTimeoutError(self, str(error)) from error
                    case "tls":
                        raise errors.SSLError(str(error)) from error
                raise

    class HTTPSConnection(HTTPConnection):
        scheme, default_port = "https", 443

        def __init__(self, host: str, port: int | None = None, **options: Any) -> None:
            check_tls_options(options.get("ca_certs") or options.get("ca_cert_dir"), options.get("cert_file"))
            if options.get("assert_fingerprint"):
                raise unsupported("a certificate's fingerprint")
            super().__init__(host, port, **{key: options[key] for key in options.keys() & {"timeout"}})

    yield urllib3.HTTPConnectionPool, "ConnectionCls", HTTPConnection
    yield urllib3.HTTPSConnectionPool, "ConnectionCls", HTTPSConnection


def adapt_requests(requests: Any) -> Patches:
    # requests imports this for each request, and a call would have to compile it.
    import_module("netrc")
    adapter = requests.adapters.HTTPAdapter
    refusal, original = refusal_class(requests.ConnectionError), adapter.send

    def send(self: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return original(self, request, *arguments, **options)
        except Denied as error:
            raise refusal(str(error), request=request) from None

    def cert_verify(self: Any, conn: object, url: str, verify: object, cert: object) -> None:
        """The original looks for a file of certificates, and a call has no files."""
        check_tls_options(verify, cert)

    yield adapter, "send", send
    yield adapter, "cert_verify", cert_verify
