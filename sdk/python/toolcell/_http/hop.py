"""One request as it goes to the host, and how a redirect changes it."""

from dataclasses import dataclass
from urllib.parse import urljoin

from .._host import backend
from .failure import failed
from .response import Response
from .url import Url, parse

_CREDENTIAL_HEADERS = ("authorization", "cookie")
_BODY_HEADERS = ("content-encoding", "content-language", "content-location", "content-type")


@dataclass
class Hop:
    method: str
    url: Url
    headers: dict[str, str]
    body: bytes
    connect_timeout: float | None = None
    read_timeout: float | None = None
    """The longest wait for the response's headers, and then for each part of its body."""

    def state_length(self) -> None:
        self._drop("content-length")
        # Some servers refuse these methods without a length, even if it is zero.
        if self.body or self.method in ("POST", "PUT", "PATCH"):
            self.headers["content-length"] = str(len(self.body))

    def send(self, max_redirects: int, deadline: float | None) -> Response:
        """Each redirect is a new request, so that the host decides on each."""
        for _ in range(max(max_redirects, 0) + 1):
            self.state_length()
            response: Response = backend("http")(self, deadline)
            location = response.header("location")
            if max_redirects <= 0 or location is None or response.status not in (301, 302, 303, 307, 308):
                return response
            response.close()
            asked = self.url
            self._redirect(response.status, location)
        raise failed(asked, "it was redirected too many times. Try another URL.")

    def _redirect(self, status: int, location: str) -> None:
        try:
            url = parse(urljoin(str(self.url), location))
        except ValueError:
            raise failed(self.url, "it was redirected to an unusable URL. Try another URL.") from None
        if url.origin != self.url.origin:
            self._drop(*_CREDENTIAL_HEADERS)
        if (status in (301, 302) and self.method == "POST") or (status == 303 and self.method != "HEAD"):
            self.method, self.body = "GET", b""
            self._drop(*_BODY_HEADERS)
        self.url = url

    def _drop(self, *names: str) -> None:
        for name in names:
            self.headers.pop(name, None)
