"""An asyncio loop that waits for the host's events."""

import asyncio
import time
from typing import Any

from .. import interface
from .threadless import ThreadlessLoop


class Loop(ThreadlessLoop):
    def __init__(self) -> None:
        super().__init__()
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
