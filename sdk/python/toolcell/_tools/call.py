"""One call, from JSON to a result."""

import json
from typing import Any

from .._content import Content
from .._context import Context
from .._errors import Error, InvalidInput
from .._schema.shapes import Mismatch
from .definition import Definition
from .returns import to_content

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def invoke(tool: Definition, input: object, context: Context[Any] | None) -> object:
    try:
        arguments = tool.input.load(input)
    except Mismatch as error:
        raise InvalidInput(f"The input is wrong: {error}.") from None
    if context is not None:
        arguments[tool.context_name] = context
    return tool.function(**arguments)


def render(tool: Definition, value: object) -> tuple[list[Content], str | None]:
    """The content and the structured JSON for what a tool returned."""
    if tool.output is None:
        return to_content(value), None
    try:
        return [], _encode(tool.output.dump(value))
    except (Mismatch, TypeError, ValueError) as error:
        raise Error(f"The tool's result does not fit its return type: {error}. Tell the operator.") from None


def load_parameters(tool: Definition, parameters: object) -> object:
    try:
        return tool.parameters.load(parameters) if tool.parameters else None
    except Mismatch as error:
        # The error is not `InvalidInput`, since no change to the model's input would help.
        raise Error(f"The caller's parameters for this tool are wrong: {error}.") from None
