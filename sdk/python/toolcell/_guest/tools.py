"""Calls to other tools, through `toolcell:host/tools`."""

from typing import Any

from .._content import Document, Image
from ..tools import Output, ToolError
from . import Err, interface, valid

_tools = interface("host_tools")


def _outcome(result: Any) -> Output | ToolError:
    value = result.value
    if isinstance(result, Err):
        return ToolError(value.code, value.message)
    return Output(value.text, value.structured, list(map(_media, value.media)), value.notes)


def _media(media: Any) -> Image | Document:
    if media.media_type.startswith("image/"):
        return Image(media.media_type, media.data)
    return Document(media.media_type, media.data, media.title or "")


class _Tools:
    def names(self) -> object:
        return _tools.names()

    def start(self, name: str, input: str) -> object:
        try:
            return _tools.start(valid(name), valid(input))
        except Err as error:
            raise ToolError(error.value.code, error.value.message) from None

    def wait(self, milliseconds: int | None) -> list[tuple[int, Output | ToolError]]:
        return [(each.ticket, _outcome(each.outcome)) for each in _tools.wait(milliseconds)]

    def cancel(self, ticket: int) -> None:
        _tools.cancel(ticket)


BACKEND = _Tools()
