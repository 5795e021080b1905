"""The parts of a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias


def expect(part: object, **kinds: type | tuple[type, ...]) -> None:
    # A wrong type would otherwise trap where the result crosses to the host.
    for name, kind in kinds.items():
        value = getattr(part, name)
        if not isinstance(value, kind):
            wanted = kind if isinstance(kind, type) else kind[0]
            raise TypeError(f"{type(part).__name__}.{name} is {wanted.__name__}, not {type(value).__name__}")


@dataclass(frozen=True)
class Image:
    """A JPEG, PNG, GIF or WebP image, with a media type such as `image/png`."""

    media_type: str
    data: bytes

    def __post_init__(self) -> None:
        expect(self, media_type=str, data=(bytes, bytearray))


@dataclass(frozen=True)
class Document:
    """A PDF, or UTF-8 text under a `text/*` type. The title is a file name or a caption."""

    media_type: str
    data: bytes | str
    title: str = ""

    def __post_init__(self) -> None:
        expect(self, media_type=str, data=(bytes, bytearray, str), title=str)


@dataclass(frozen=True)
class SearchResult:
    """Passages that a model can cite. The source is a URL or another stable name."""

    source: str
    title: str
    passages: Sequence[str]

    def __post_init__(self) -> None:
        expect(self, source=str, title=str, passages=(list, tuple))
        if not all(isinstance(passage, str) for passage in self.passages):
            raise TypeError("each of SearchResult.passages is str")


Content: TypeAlias = str | Image | Document | SearchResult
"""One part of a result. A tool returns one, or a `list[Content]`."""
