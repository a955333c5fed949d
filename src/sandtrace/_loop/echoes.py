"""Recognises one event that arrived by two channels, such as the logging bridge and stdout."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sandtrace._logs.record import Record
from sandtrace._loop.template import template

Crash = tuple[str, int]
# One event can be a record in several of these.
OVERLAPPING = frozenset({"python", "otel", "file", "sandbox", "output"})
_MAX_KINDS = 50_000


class Look(NamedTuple):
    """What stays the same however an event arrives. Any part but the headline may be unknown."""

    headline: int
    name: str | None
    line: int | None
    exception: str | None
    service: str | None

    def resembles(self, other: "Look") -> bool:
        # A logger's name often stands in for the service, so one known call site outweighs it.
        parts = 4 if self.line and other.line else 5
        return all(a is None or b is None or a == b for a, b in zip(self[:parts], other[:parts], strict=True))


def _headline(text: str) -> int:
    return hash(template(text.strip().partition("\n")[0]))


def _short(exception_type: str | None) -> str | None:
    return exception_type and exception_type.rpartition(".")[2]


def look(record: Record) -> Look:
    name = record.file and posixpath.basename(record.file)
    return Look(_headline(record.message), name, record.line, _short(record.exception_type), record.service)


def crash(record: Record) -> Crash | None:
    """A printed traceback shares only its exception with the log call that printed it."""
    name = _short(record.exception_type)
    return (name, _headline(record.exception_message or "")) if name else None


def is_text(record: Record) -> bool:
    return record.channel.endswith("-text")


def count(records: Iterable[Record]) -> int:
    """How many records repeat an event of another channel."""
    kinds: defaultdict[tuple[int, int], Counter[str]] = defaultdict(Counter)
    for record in records:
        if record.channel in OVERLAPPING:
            kind = _headline(record.message), record.severity
            if kind in kinds or len(kinds) < _MAX_KINDS:
                kinds[kind][record.channel] += 1
    return sum(channels.total() - max(channels.values()) for channels in kinds.values())
