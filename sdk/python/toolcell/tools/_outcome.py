"""How a call to another tool ends."""

import json
from dataclasses import dataclass, field
from typing import Any

from .._content import Document, Image
from .._errors import Error


@dataclass(frozen=True)
class Output:
    """What another tool returned.

    Attributes:
        text: Its text parts, with a line break between them. Without any, this is `structured`.
        structured: JSON text that satisfies the tool's output schema, if it has one.
        media: Its images and documents, which a tool can return as they are.
        notes: The host's remarks, such as why an image was left out.
    """

    text: str
    structured: str | None = None
    media: list[Image | Document] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def json(self) -> Any:
        """Parses `structured`, or else `text`. Raises `ValueError` if that is not JSON."""
        return json.loads(self.text if self.structured is None else self.structured)


class ToolError(Error):
    """A call to another tool failed. `code` is the host's, such as `invalid_input`, `denied` or `timeout`.

    If it is not caught, this tool's call ends as a plain failure, whatever the code.
    """

    def __init__(self, code: str, message: str) -> None:
        # `pickle` and `copy` rebuild an exception from the arguments given here.
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
