"""Constraints for `Annotated`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True, eq=False)
class Field:
    """Describes or constrains a type, as in `Annotated[int, Field(minimum=1)]`. The host enforces it.

    Attributes:
        description: For the model. A plain string in `Annotated` does the same.
        min_length: For a string, a list or a dict, as is `max_length`.
        pattern: A regular expression that a string must contain a match for.
        extra: Any other schema keywords, or marks such as `{"x-spans-request": True}`.
    """

    description: str | None = None
    _: KW_ONLY
    minimum: float | None = None
    maximum: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    extra: Mapping[str, object] | None = None
