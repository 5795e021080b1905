"""What the asyncio loops of plugins share. The standard loop needs sockets and threads."""

import asyncio
from typing import Any


class ThreadlessLoop(asyncio.BaseEventLoop):
    """A subclass has `select`, which waits and gives the futures whose events have come."""

    def __init__(self) -> None:
        super().__init__()
        # The base class leaves this, `_process_events` and `_write_to_self` to its subclasses.
        self._selector = self

    @classmethod
    def install(cls) -> None:
        """Makes `asyncio.run` use a loop of this class."""
        for module in (asyncio, asyncio.events):
            vars(module)["new_event_loop"] = cls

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
