"""One call of a tool that was found, and its result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from .._content import Content
from .._context import Context
from .._errors import Error
from .._tools.returns import to_content
from ._json import to_text


@dataclass(frozen=True)
class Call:
    """One call of a tool that was found.

    Attributes:
        name: The tool's `FoundTool.name`.
        binding_json: Its binding as JSON text, with every digit of each number.
        input_json: The input as JSON text. It satisfies the tool's input schema.
        context: What the host knows about the call.
    """

    name: str
    binding_json: str
    input_json: str
    context: Context[None] = field(default_factory=lambda: Context(None))

    @cached_property
    def binding(self) -> Any:
        """The tool's `FoundTool.binding`, as `json.loads` reads it."""
        return json.loads(self.binding_json)

    @cached_property
    def input(self) -> dict[str, Any]:
        """The input, as `json.loads` reads it."""
        parsed: dict[str, Any] = json.loads(self.input_json)
        return parsed


@dataclass(frozen=True)
class Structured:
    """A structured result: any JSON value, or `RawJson`. The model reads it, unless there is `content`."""

    value: object
    content: Content | Sequence[Content] = ()


Returned: TypeAlias = Structured | Content | Sequence[Content] | float | None


def render(returned: Returned) -> tuple[list[Content], str | None]:
    """The content and the structured JSON for what a finder's `call` returned."""
    if isinstance(returned, dict):
        raise Error("The tool returned a dict, and not `discovery.Structured`. Tell the operator.")
    if not isinstance(returned, Structured):
        return to_content(returned), None
    try:
        return to_content(returned.content), to_text(returned.value)
    except (TypeError, ValueError) as error:
        raise Error(f"The tool's result is not JSON: {error}. Tell the operator.") from None
