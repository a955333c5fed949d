"""What `instrument()` was given. Light to import: every instrumented program loads it, most without a sandbox."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from sandtrace._sandbox.hooks import SandboxHooks
    from sandtrace._sandbox.outbox import Outbox


class Wiring(NamedTuple):
    """A provider that is None stands for the global one."""

    tracer_provider: Any = None
    meter_provider: Any = None
    logger_provider: Any = None
    outboxes: "tuple[Outbox, ...]" = ()
    hooks: "tuple[SandboxHooks, ...]" = ()


current = Wiring()
try:
    first_folder: str | None = os.getcwd()
except OSError:  # it was deleted
    first_folder = None
