"""Errors that were logged outside any scenario. A verdict mentions them, and is not decided by them."""

from collections.abc import Iterable

from sandtrace._logs.record import Record
from sandtrace._loop.allowlist import Policy
from sandtrace._loop.grouping import Grouping
from sandtrace._loop.paths import Paths
from sandtrace._loop.text import cut

_MENTIONED = 10


def mentions(errors: Iterable[Record], paths: Paths, policy: Policy) -> list[str]:
    grouping = Grouping(paths, policy)
    for record in errors:
        grouping.add(record)
    unexcused = (error for error in grouping.errors() if not error.allowed)
    lines = [f"{error.caller or '?'}: {cut(error.first.message, 200)} ({error.count})" for error in unexcused]
    return lines[:_MENTIONED] + ([f"and {len(lines) - _MENTIONED:,} more"] if lines[_MENTIONED:] else [])
