"""Hooks, and calling them so that they only observe."""

import asyncio
import threading
from collections.abc import Awaitable, Iterator, Sequence
from concurrent.futures import wait
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any

from sandtrace._sandbox.background import NOTHING, LoopThread, Pending, on_asyncio
from sandtrace._sandbox.guard import guard, log
from sandtrace._sandbox.usage import Outcome, SandboxUsage

TIME_LIMIT = 10.0  # seconds, for one call of an async hook

_in_hook = ContextVar("sandtrace.in_hook", default=False)
_background = LoopThread("sandtrace-hooks")


@dataclass(frozen=True, kw_only=True)
class SandboxExecResult:
    """How a command ended, on every host. The output is not redacted."""

    outcome: Outcome
    exit_code: int | None = None
    duration_ms: float = 0
    stdout: str = ""
    stderr: str = ""


class SandboxHooks:
    """Override any of these, with `def` or `async def`. What a hook returns or raises is ignored.

    `context`, `agent` and `session` are the library's own objects, or None where it has none. `command` is redacted.
    """

    def on_sandbox_start(self, context: Any, agent: Any, session: Any) -> Awaitable[None] | None:
        """The sandbox has started, and the agent has not had a turn yet."""

    def on_sandbox_stop(self, context: Any, agent: Any, session: Any, usage: SandboxUsage) -> Awaitable[None] | None:
        """The provider's bill is in, and the sandbox is still open."""

    def on_sandbox_exec_start(self, context: Any, agent: Any, command: str) -> Awaitable[None] | None:
        """A command is about to run."""

    def on_sandbox_exec_end(
        self, context: Any, agent: Any, command: str, result: SandboxExecResult
    ) -> Awaitable[None] | None:
        """A command gave a result, whatever its exit code. Not called when the backend raised."""


def fire(hooks: Sequence[object], method: str, *arguments: object) -> Pending:
    # A hook may run commands of its own. They fire no hooks, or it would never end.
    return _Calls(hooks, method, arguments) if hooks and not _in_hook.get() else NOTHING


class _Calls(Pending):
    def __init__(self, hooks: Sequence[object], method: str, arguments: tuple[object, ...]) -> None:
        self._hooks, self._method, self._arguments = hooks, method, arguments

    def wait(self) -> None:
        context = copy_context()
        context.run(_in_hook.set, True)
        calls = self._call_each()
        while (result := context.run(next, calls, None)) is not None:
            with guard:
                wait([context.run(_background.submit, self._finish(result))], TIME_LIMIT)

    async def _run(self) -> None:
        if not on_asyncio():
            return self.wait()
        context = copy_context()
        context.run(_in_hook.set, True)
        calls = self._call_each()
        while (result := context.run(next, calls, None)) is not None:
            # In a task of its own, a hook's cancellation is not the host's, and it can't swallow the host's.
            task = asyncio.create_task(self._finish(result), context=context)
            try:
                await asyncio.wait([task], timeout=TIME_LIMIT)
            finally:
                task.cancel()
        return None

    def _call_each(self) -> Iterator[Awaitable[object]]:
        for hook in self._hooks:
            try:
                result = getattr(hook, self._method)(*self._arguments) if hasattr(hook, self._method) else None
            except (Exception, asyncio.CancelledError):  # an exit may come from a signal handler of the host
                log.debug("the hook %s failed", self._method, exc_info=True)
            else:
                if isawaitable(result):
                    yield result

    async def _finish(self, result: Awaitable[object]) -> None:
        try:
            async with asyncio.timeout(TIME_LIMIT):
                await result
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and threading.current_thread() is threading.main_thread():
                raise
            log.debug("the hook %s failed", self._method, exc_info=True)
