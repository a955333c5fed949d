"""Runs users' coroutines away from the host's event loop, and lets sync and async callers wait alike."""

import asyncio
import os
import threading
import weakref
from collections.abc import Coroutine, Generator
from concurrent.futures import Future
from typing import Any

from sandtrace._sandbox.guard import log


class LoopThread:
    """An event loop in a daemon thread. It starts on first use, again after a fork, and ends with this object."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}

    def submit(self, coroutine: Coroutine[Any, Any, None]) -> Future[None]:
        try:
            return asyncio.run_coroutine_threadsafe(coroutine, self._loops.get(os.getpid()) or self._start())
        except BaseException:
            coroutine.close()
            raise

    def _start(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        if (first := self._loops.setdefault(os.getpid(), loop)) is not loop:
            loop.close()
            return first
        # Else a sink that hangs until exit, or across a fork, is reported on the host's console.
        loop.set_exception_handler(lambda _, problem: log.debug("%s", problem["message"]))
        loop.call_soon((running := threading.Event()).set)
        try:
            threading.Thread(target=_serve, args=(loop,), name=self._name, daemon=True).start()
        except RuntimeError:  # out of threads: the next use tries again
            del self._loops[os.getpid()]
            loop.close()
            raise
        weakref.finalize(self, loop.call_soon_threadsafe, loop.stop).atexit = False
        running.wait()  # a forked child would close a loop that is not running, and with it the parent's selector
        return loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()


class Pending:
    """What is left of a step once its telemetry is written. Async code awaits it; sync code calls `wait()`."""

    def wait(self) -> None:
        pass

    async def _run(self) -> None:
        pass

    def __await__(self) -> Generator[Any, None, None]:
        return self._run().__await__()


NOTHING = Pending()


async def before_teardown(step: Pending, *, shielded: bool = False) -> None:
    """A cancellation that arrives during the step waits for the host's next `await`, so its teardown still begins.

    It cuts the step short, unless that is `shielded`.
    """
    running = asyncio.ensure_future(step) if shielded and step is not NOTHING else None
    try:
        await (asyncio.shield(running) if running else step)
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) is None:
            raise
        if running:
            await running
        task.uncancel()
        task.cancel()


def on_asyncio() -> bool:
    """False under trio, and in a coroutine that is driven by hand."""
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False
