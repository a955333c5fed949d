"""Runs users' coroutines away from the host's event loop, and lets sync and async callers wait alike."""

import asyncio
import os
import threading
import weakref
from collections.abc import Coroutine, Generator
from concurrent.futures import Future
from typing import Any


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
        weakref.finalize(self, loop.call_soon_threadsafe, loop.stop).atexit = False
        threading.Thread(target=_serve, args=(loop,), name=self._name, daemon=True).start()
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


def on_asyncio() -> bool:
    """False under trio, and in a coroutine that is driven by hand."""
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False
