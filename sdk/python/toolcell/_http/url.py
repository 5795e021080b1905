"""URLs, in the form that `wasi:http` takes."""

import re
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9._-]+|\[[0-9a-f:.]+\]")
_KEPT = "%/:@!$&'()*+,;=?[]|^"


@dataclass(frozen=True)
class Url:
    scheme: str
    authority: str
    path_with_query: str

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def __str__(self) -> str:
        return self.origin + self.path_with_query


def parse(text: str, more_query: str = "") -> Url:
    """Raises `ValueError` with a message that does not quote the URL, which may hold a key."""
    try:
        parts = urlsplit(text.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise ValueError("its host or port is not valid") from None
    # A user name or password has no place in `wasi:http`, and would be lost without a word.
    if parts.scheme not in _DEFAULT_PORTS or parts.username or parts.password:
        raise ValueError("it must be http or https, with no user name or password")
    host = f"[{host}]" if ":" in host else host
    if not _HOST.fullmatch(host):
        raise ValueError("its host or port is not valid")
    authority = host if port in (None, _DEFAULT_PORTS[parts.scheme]) else f"{host}:{port}"
    query = "&".join(filter(None, [quote(parts.query, _KEPT), more_query]))
    path = _without_dots(quote(parts.path, _KEPT))
    return Url(parts.scheme, authority, f"{path}?{query}" if query else path)


def _without_dots(path: str) -> str:
    kept: list[str] = []
    segments = path.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1:] in (["."], [".."]):
        kept.append("")
    return "/" + "/".join(kept)
