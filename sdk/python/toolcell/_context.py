"""What the host knows about a call, beyond the model's input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    # Before Python 3.13, only type checkers know of a default.
    import typing_extensions

    P = typing_extensions.TypeVar("P", default=None)
else:
    P = TypeVar("P")


@dataclass(frozen=True)
class Turn:
    """One message of the conversation, by a role such as `user` or `assistant`."""

    role: str
    text: str


@dataclass(frozen=True)
class Context(Generic[P]):
    """What the host knows about a call. A tool gets it by having an argument of this type.

    In `Context[P]`, the dataclass or TypedDict `P` holds the tool's parameters: settings that come
    from the caller, which the model neither sees nor sets. A plain `Context` takes none.

    Attributes:
        parameters: The caller's settings. If the caller gave none, they are read from `{}`.
        call_id: Names this call in receipts and logs.
        transcript: The conversation, if there is one and `need.transcript` was granted.
        model: The model that made the call, where the host knows it.
        prior_usage: This tool's counters, summed over its earlier calls in the same request.
    """

    parameters: P
    call_id: str = field(default="", kw_only=True)
    transcript: Sequence[Turn] | None = field(default=None, kw_only=True)
    model: str | None = field(default=None, kw_only=True)
    prior_usage: Mapping[str, int] = field(default_factory=dict, kw_only=True)
