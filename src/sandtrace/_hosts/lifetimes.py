"""Sessions that end with their library's backend object at the latest, since nobody has to close that."""

import threading
import weakref
from collections.abc import Callable
from contextvars import Context
from typing import Generic, TypeVar

from sandtrace._sandbox.background import Pending
from sandtrace._sandbox.guard import guard
from sandtrace._sandbox.session import Sandbox

S = TypeVar("S", bound=Sandbox)


class Lifetimes(Generic[S]):
    """Backends are known by identity, since many are dataclasses that can't be hashed."""

    def __init__(self, describe: Callable[[object], S]) -> None:
        self._describe = describe
        self.sandboxes: dict[int, S] = {}

    def bind(self, backend: object, sandbox: S) -> S:
        """Returns the backend's session, which is another if another thread came first."""
        bound = self.sandboxes.setdefault(id(backend), sandbox)
        if bound is sandbox:
            with guard:
                weakref.finalize(backend, self._collected, id(backend)).atexit = False
        return bound

    def of(self, backend: object) -> S:
        if sandbox := self.sandboxes.get(id(backend)):
            return sandbox
        # The session outlasts the call that first needs it, so it belongs to no span or `collect_usage` of that call.
        outside = Context()
        sandbox = self.bind(backend, outside.run(self._describe, backend))
        outside.run(sandbox.open)
        return sandbox

    def close_all(self) -> None:
        while self.sandboxes:
            _close(self.sandboxes.popitem()[1])

    def _collected(self, identity: int) -> None:
        sandbox = self.sandboxes.pop(identity, None)
        if sandbox and sandbox.is_open:
            with guard:  # in a thread, as the collector may have interrupted code that holds an exporter's lock
                threading.Thread(target=_close, args=(sandbox,), name="sandtrace-close", daemon=False).start()


def lend(backend: object, sandbox: Sandbox, step: Callable[[], Pending]) -> Pending:
    """Hands the backend to the hook of one step, without keeping it alive."""
    sandbox.session = backend
    try:
        return step()
    finally:
        sandbox.session = None


def _close(sandbox: Sandbox) -> None:
    sandbox.stopping().wait()
    sandbox.close()
