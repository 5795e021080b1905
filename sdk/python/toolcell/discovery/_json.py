"""JSON on its way to the host."""

import json
from dataclasses import dataclass

from .._content import expect

_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class RawJson:
    """JSON text that stands for a whole schema, binding or structured result, and keeps its digits.

    An `int` is exact without it. Use it for a fraction that a `float` would round, or to pass on a reply.
    """

    text: str

    def __post_init__(self) -> None:
        expect(self, text=str)


def to_text(value: object) -> str:
    """Raises `TypeError` or `ValueError` for what JSON cannot hold."""
    return value.text if isinstance(value, RawJson) else _encode(value)
