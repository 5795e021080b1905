"""An asyncio loop whose only events are timers and the ends of tool calls."""

import asyncio
from collections.abc import Mapping
from typing import Any

from toolcell import tools

_waiting: dict[tools.Pending, asyncio.Future[None]] = {}


class Loop(asyncio.BaseEventLoop):
    """The base class leaves `_selector`, `_process_events` and `_write_to_self` to its subclasses."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self

    def select(self, timeout: float | None) -> list[tools.Pending]:
        if timeout is None and not _waiting:
            raise RuntimeError("The program awaits something that nothing will ever finish.")
        return tools.wait(timeout) if _waiting or timeout else []

    def _process_events(self, finished: list[tools.Pending]) -> None:
        for call in finished:
            future = _waiting.get(call)
            if future is not None and not future.done():
                future.set_result(None)

    def _write_to_self(self) -> None:
        """There is no other thread to wake this one."""

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        """There are no threads, so `to_thread` runs its function in place."""

        async def run() -> Any:
            return func(*args)

        return self.create_task(run())


def install() -> None:
    """Makes a program's own `asyncio.run` and `get_event_loop` use this loop."""
    for module in (asyncio, asyncio.events):
        vars(module)["new_event_loop"] = Loop
    asyncio.set_event_loop(Loop())


async def call(name: str, input: Mapping[str, object]) -> tools.Output:
    """Cancelling it cancels the call in the host."""
    future = asyncio.get_running_loop().create_future()
    pending = tools.start(name, input)
    _waiting[pending] = future
    try:
        await future
    finally:
        del _waiting[pending]
        if not pending.is_done:
            pending.cancel()
    return pending.result()
