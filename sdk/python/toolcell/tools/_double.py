"""Stands in natively for the host's other tools."""

import itertools
import json
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from .._errors import Denied, Error, InvalidInput
from ._outcome import Output, ToolError

Handler: TypeAlias = Callable[[dict[str, Any]], str | Output]

# Shared, so that a call left over from one `testing.host` is never taken for a call of the next.
_tickets = itertools.count()


class Tools:
    """Runs each call in the first `wait` after its start."""

    def __init__(self, handlers: Mapping[str, Handler]) -> None:
        self._handlers = handlers
        self._started: dict[int, tuple[Handler, str]] = {}

    def names(self) -> list[str]:
        return sorted(self._handlers)

    def start(self, name: str, input: str) -> int:
        if name not in self._handlers:
            raise ToolError("denied", f"`testing.host` was given no tool named `{name}`.")
        ticket = next(_tickets)
        self._started[ticket] = self._handlers[name], input
        return ticket

    def wait(self, milliseconds: int | None) -> list[tuple[int, Output | ToolError]]:
        started, self._started = self._started, {}
        if not started and milliseconds:
            time.sleep(milliseconds / 1000)
        return [(ticket, _run(*call)) for ticket, call in started.items()]

    def cancel(self, ticket: int) -> None:
        self._started.pop(ticket, None)


def _run(handler: Handler, input: str) -> Output | ToolError:
    try:
        answer = handler(json.loads(input))
    except ToolError as error:
        return error
    except InvalidInput as error:
        return ToolError("invalid_input", str(error))
    except Error as error:
        return ToolError("denied" if isinstance(error, Denied) else "tool_error", str(error))
    return Output(answer) if isinstance(answer, str) else answer
