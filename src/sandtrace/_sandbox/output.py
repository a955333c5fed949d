"""Hands a finished command's output to whoever turns it into logs. The core itself exports none of it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from opentelemetry.context import Context


class CommandOutput(NamedTuple):
    """The streams are as the host gave them, not redacted. `context` holds the command's span."""

    exec_id: str
    context: "Context"
    started_ns: int
    ended_ns: int
    stdout: bytes | str
    stderr: bytes | str
    local: bool = False  # it ran on this machine, by the same clock


# Called before the command's closing record is written, for every command of the agent's that printed something.
listeners: list[Callable[[CommandOutput], None]] = []
