"""What a program has without an import: the tools, `ToolError` and `show`."""

import asyncio
import builtins
import json
from collections.abc import Mapping
from typing import Any

from toolcell import Content, Document, Image, tools

from . import event_loop

_SIGNATURES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
}

shown: list[Content] = []
# The tools that the program can call, by their names in Python.
_names: dict[str, str] = {}


class Result(str):
    """A tool's structured output as JSON, or else its text."""

    media: list[Image | Document]
    notes: list[str]


class Tool:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, input: Mapping[str, object] | None = None, /, **fields: object) -> Any:
        if not isinstance(input, Mapping | None):
            raise TypeError(f"{self.__name__}() takes one dict or keywords, not a {type(input).__name__}")
        coroutine: Any = self._call({**(input or {}), **fields})
        # The warning about a missing `await` gives this name.
        coroutine.__qualname__ = self.__name__
        return coroutine

    async def _call(self, input: dict[str, object]) -> Result:
        output = await event_loop.call(self.__name__, input)
        result = Result(output.text if output.structured is None else output.structured)
        result.media, result.notes = output.media, output.notes
        return result

    def __getattr__(self, name: str) -> Any:
        tool = vars(self).get("__name__")
        raise AttributeError(
            f"`{tool}` is a tool, and has no `{name}`. For a module of that name, import it."
        )

    def __repr__(self) -> str:
        return f"<tool {self.__name__}>"


class Tools:
    """`tools["name"]` and `tools.name`. The host answers a wrong name with the nearest right one."""

    def __getitem__(self, name: str) -> Tool:
        return Tool(name)

    def __getattr__(self, name: str) -> Tool:
        if name.startswith("__"):
            raise AttributeError(name)
        return Tool(_names.get(name, name))

    def __iter__(self) -> Any:
        return iter(tools.names())

    def __dir__(self) -> list[str]:
        return list(self)


def show(item: Result | Image | Document | bytes) -> None:
    """Adds images and PDFs to the program's result."""
    if isinstance(item, Result):
        if not item.media:
            raise ValueError(" ".join(["This result has no image or PDF.", *item.notes]))
        shown.extend(item.media)
    elif isinstance(item, Image | Document):
        shown.append(item)
    elif not isinstance(item, bytes | bytearray):
        raise TypeError(
            f"show() takes a tool's result or a file's bytes, not a {type(item).__name__}. Use print()."
        )
    elif item.startswith(b"%PDF"):
        shown.append(Document("application/pdf", bytes(item)))
    elif kind := next((kind for start, kind in _SIGNATURES.items() if item.startswith(start)), None):
        shown.append(Image(kind, bytes(item)))
    else:
        raise ValueError("These bytes are not a PNG, JPEG, GIF, WebP or PDF.")


def install() -> None:
    """These are built-in names, so that a program's own variables are all that its namespace holds."""
    search = Tool("toolcell_search")
    given = {"ToolError": tools.ToolError, "tools": Tools(), "show": show, search.__name__: search}
    vars(builtins).update(given, asyncio=asyncio, json=json)


def add_tools() -> None:
    for name in tools.names():
        identifier = name.replace("-", "_")
        # A name that needs no change comes before one that only looks like it.
        if identifier == name or identifier not in _names:
            _names[identifier] = name
    for identifier, name in _names.items():
        vars(builtins).setdefault(identifier, Tool(name))


def hidden_by(variables: Mapping[str, object]) -> list[str]:
    """The tools whose names are also those of variables."""
    return [name for identifier, name in _names.items() if identifier in variables]
