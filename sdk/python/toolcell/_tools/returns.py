"""Tells results that are content from those that are structured, and reads the former."""

import typing
from collections.abc import Sequence
from types import NoneType, UnionType

from .._content import Content, Document, Image, SearchResult
from .._errors import Error

_MEDIA = (Image, Document, SearchResult)


def is_content(hint: object) -> bool:
    """Whether a return annotation means content, with no output schema."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        return is_content(arguments[0])
    if origin in (typing.Union, UnionType):
        return all(map(is_content, arguments))
    if origin in (list, Sequence) and arguments:
        # A list of nothing but text or numbers is data.
        choices = typing.get_args(arguments[0]) or arguments
        return is_content(arguments[0]) and any(choice in _MEDIA for choice in choices)
    plain = (str, int, float, bool, NoneType, typing.NoReturn, typing.Never)
    return origin is typing.Literal or hint in plain or hint in _MEDIA


def to_content(value: object) -> list[Content]:
    if value is None:
        return []
    return [_part(part) for part in (value if isinstance(value, list | tuple) else [value])]


def _part(value: object) -> Content:
    if isinstance(value, str | Image | Document | SearchResult):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    raise Error(f"The tool returned a {type(value).__name__}, unlike its annotation. Tell the operator.")
