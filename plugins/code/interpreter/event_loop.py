"""An asyncio loop whose only events are timers and the ends of tool calls."""

import asyncio
from collections.abc import Mapping

from toolcell import tools
from toolcell._guest.event_loop.threadless import ThreadlessLoop

_waiting: dict[tools.Pending, asyncio.Future[None]] = {}


class Loop(ThreadlessLoop):
    def select(self, timeout: float | None) -> list[asyncio.Future[None]]:
        if timeout is None and not _waiting:
            raise RuntimeError("The program awaits something that nothing will ever finish.")
        finished = tools.wait(timeout) if _waiting or timeout else []
        return [_waiting[call] for call in finished if call in _waiting]


def install() -> None:
    """Makes a program's own `asyncio.run` and `get_event_loop` use this loop."""
    Loop.install()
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
