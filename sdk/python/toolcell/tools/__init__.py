"""Calls the host's other tools, as the same caller. Ask for them with `need.calls`.

Read-only calls overlap. Any other runs alone, in the order of `start`. Calls that have not finished
when the tool returns are cancelled.
"""

import json
import math
from collections.abc import Mapping

from .._host import backend
from ._outcome import Output, ToolError

__all__ = ["Output", "Pending", "ToolError", "call", "names", "start", "wait"]

# About 49 days: longer than any call may run, and small enough for the host's integer.
_MAX_SECONDS = 2**32 // 1000

_under_way: dict[int, "Pending"] = {}


class Pending:
    """A call that `start` began."""

    def __init__(self, ticket: int) -> None:
        self._ticket = ticket
        self._outcome: Output | ToolError | None = None

    @property
    def is_done(self) -> bool:
        """Whether `result` would end at once. Only `wait`, `cancel` and a call's `result` change this."""
        return self._outcome is not None

    def result(self) -> Output:
        """Waits for the call. Raises `ToolError` if it failed, or with the code `cancelled` if it was."""
        while self._outcome is None:
            # Without a timeout, the host gives nothing only when it has no call under way.
            if not wait():
                self.cancel()
        if isinstance(self._outcome, ToolError):
            raise self._outcome
        return self._outcome

    def cancel(self) -> None:
        """Ends the call, which may already have had its effect. One that is done keeps its result."""
        if self._outcome is None:
            backend("tools").cancel(self._ticket)
            _under_way.pop(self._ticket, None)
            self._outcome = ToolError("cancelled", "The call was cancelled.")


def names() -> list[str]:
    """The tools that this call may call, sorted."""
    return list(backend("tools").names())


def call(name: str, input: Mapping[str, object] | None = None) -> Output:
    """Calls a tool and waits for it. Raises `ToolError` if it fails."""
    return start(name, input).result()


def start(name: str, input: Mapping[str, object] | None = None) -> Pending:
    """Starts a call and returns at once.

    Raises `ToolError` if the host refuses to start it, and `TypeError` or `ValueError` if the input
    cannot be written as a JSON object.
    """
    if not isinstance(name, str):
        raise TypeError(f"a tool's name is str, not {type(name).__name__}")
    if not isinstance(input, Mapping | None):
        raise TypeError(f"a tool's input is a dict, not {type(input).__name__}")
    ticket = backend("tools").start(name, _encode(input or {}))
    pending = _under_way[ticket] = Pending(ticket)
    return pending


def wait(timeout: float | None = None) -> list[Pending]:
    """Waits until a call finishes, for at most `timeout` seconds, and gives those that have.

    It gives each call once, and none that was already done, such as one that finished while `result`
    waited for another. With no call under way it sleeps for `timeout`, or returns at once without one.
    """
    # Rounding down would wake an event loop before its timer is due, and make it spin.
    milliseconds = None if timeout is None else math.ceil(min(max(timeout, 0), _MAX_SECONDS) * 1000)
    finished = []
    for ticket, outcome in backend("tools").wait(milliseconds):
        pending = _under_way.pop(ticket)
        pending._outcome = outcome
        finished.append(pending)
    return finished


def _as_dict(value: object) -> dict[object, object]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a tool's input is JSON, which cannot hold a value of type {type(value).__name__}")


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_as_dict
).encode
