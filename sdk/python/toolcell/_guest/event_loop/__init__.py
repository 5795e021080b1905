"""An asyncio loop that waits for the host's events. The standard one needs sockets."""

import asyncio
import time
from typing import Any

from .. import interface


class Loop(asyncio.BaseEventLoop):
    """The base class leaves `_selector`, `_process_events` and `_write_to_self` to its subclasses."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self
        self._waiting: dict[asyncio.Future[None], tuple[Any, ...]] = {}

    async def wait_for_any(self, *pollables: Any) -> None:
        future = self.create_future()
        self._waiting[future] = pollables
        try:
            await future
        finally:
            del self._waiting[future]

    def select(self, timeout: float | None) -> list[asyncio.Future[None]]:
        waits = [(future, each) for future, pollables in self._waiting.items() for each in pollables]
        if not waits:
            if timeout is None:
                raise RuntimeError("the tool awaits something that nothing will ever finish")
            if timeout:
                time.sleep(timeout)
            return []
        poll, pollables = interface("poll").poll, [each for _, each in waits]
        if timeout is None:
            ready = poll(pollables)
        else:
            with interface("monotonic_clock").subscribe_duration(int(timeout * 1e9)) as timer:
                ready = poll([*pollables, timer])
        return [waits[index][0] for index in ready if index < len(waits)]

    def _process_events(self, ready: list[asyncio.Future[None]]) -> None:
        for future in ready:
            if not future.done():
                future.set_result(None)

    def _write_to_self(self) -> None:
        """There is no other thread to wake this one."""

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        """There are no threads, so `to_thread` runs its function in place."""

        async def run() -> Any:
            return func(*args)

        return self.create_task(run())


def install() -> None:
    for module in (asyncio, asyncio.events):
        vars(module)["new_event_loop"] = Loop
