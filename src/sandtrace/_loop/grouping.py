"""Error records become distinct errors."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from sandtrace._logs.record import CHANNELS, Record
from sandtrace._loop import echoes
from sandtrace._loop.allowlist import Entry, Policy, Status
from sandtrace._loop.paths import Paths, format_caller
from sandtrace._loop.template import template
from sandtrace._loop.text import cut

MAX_DISTINCT = 5_000
MAX_MESSAGE = 8_192
MAX_IDS = 10


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


class _Ids(dict[str, tuple[int, int]]):
    """The earliest ids, whatever the order in which they are met."""

    _latest = (0, 0)

    def note(self, value: str, when: tuple[int, int]) -> None:
        if len(self) < MAX_IDS or when < self._latest:
            value = value[:200]
            self[value] = min(when, self.get(value, when))
            if len(self) > MAX_IDS:
                del self[self.ordered()[-1]]
            self._latest = max(self.values())

    def ordered(self) -> list[str]:
        return sorted(self, key=lambda value: (self[value], value))


@dataclass(eq=False)
class Error:
    first: Record
    file: str | None
    line: int | None
    kind: str  # the same for one message from any line of a file
    id: str = ""
    count: int = 0
    owned: bool = False
    matches: Counter[tuple[Status, Entry | None]] = field(default_factory=Counter)
    request_ids: _Ids = field(default_factory=_Ids)
    trace_ids: _Ids = field(default_factory=_Ids)
    crashes: set[echoes.Crash] = field(default_factory=set)

    @property
    def caller(self) -> str | None:
        return format_caller(self.file, self.line)


def _sample(record: Record) -> Record:
    """The part of a record that is kept, so that memory is bounded by the number of distinct errors."""
    text = record.exception_message
    return replace(
        record, message=cut(record.message, MAX_MESSAGE), exception_message=text and text[:1024], stack=None, fields={}
    )


class Grouping:
    def __init__(self, paths: Paths, policy: Policy) -> None:
        self._paths = paths
        self._policy = policy
        self._errors: dict[object, Error] = {}
        self.overflow = 0

    def add(self, record: Record) -> None:
        if self.overflow:
            self.overflow += 1
            return
        file, line, owned = self._paths.locate(record)
        text = template(record.message, record.request_id, record.trace_id)
        kind = (file, text if len(text) < 256 else _digest(text), record.exception_type, record.service)
        if (error := self._errors.get((kind, line, record.channel))) is None:
            if len(self._errors) >= MAX_DISTINCT:
                self.overflow = 1
                return
            error = self._errors[kind, line, record.channel] = Error(_sample(record), file, line, _digest(*kind))
        elif record.time <= error.first.time and record.order < error.first.order:
            error.first = _sample(record)
        error.count += 1
        error.owned |= owned
        error.matches[self._policy.match(record, file, line)] += 1
        if record.request_id:
            error.request_ids.note(record.request_id, (record.time, record.seq))
        if record.trace_id:
            error.trace_ids.note(record.trace_id, (record.time, record.seq))
        if record.exception_type and len(error.crashes) < 1_000 and (crash := echoes.crash(record)):
            error.crashes.add(crash)

    def errors(self) -> list[Error]:
        """In the order of their first occurrence. Call once."""
        distinct: list[Error] = []
        for channel in CHANNELS:
            arrived = sorted((e for e in self._errors.values() if e.first.channel == channel), key=_first)
            distinct += _without_echoes(arrived, distinct)
        # One message from several lines of a file: the id counts them off, and so survives a shift of lines.
        seen: Counter[str] = Counter()
        for error in sorted(distinct, key=lambda error: error.line or 0):
            error.id = _digest(error.kind, seen[error.kind]) if seen[error.kind] else error.kind
            seen[error.kind] += 1
        return sorted(distinct, key=_first)


def _first(error: Error) -> tuple[int, int, str]:
    return error.first.order


def _without_echoes(arrived: list[Error], known: Iterable[Error]) -> list[Error]:
    """Folds each error that repeats a known one, from a more direct channel, into that one."""
    index: defaultdict[object, list[tuple[Error, echoes.Look]]] = defaultdict(list)
    unechoed = {}
    for error in known if arrived else ():
        look = echoes.look(error.first)
        unechoed[error] = error.count
        for key in (look.headline, *error.crashes):
            index[key].append((error, look))
    distinct = []
    for echo in arrived:
        look = echoes.look(echo.first)
        originals = [error for error, other in index[look.headline] if look.resembles(other)]
        if echoes.is_text(echo.first):
            originals += [error for crash in echo.crashes for error, _ in index[crash]]
        if not originals:
            distinct.append(echo)
            continue
        surplus = echo.count
        for error in originals:
            shared = min(surplus, unechoed[error])
            unechoed[error] -= shared
            surplus -= shared
        original = originals[0]
        if surplus:  # no echoes after all, so they need an excuse of their own
            original.count += surplus
            original.owned |= echo.owned
            original.matches.update({match: min(count, surplus) for match, count in echo.matches.items()})
        original.request_ids = original.request_ids or echo.request_ids
        original.trace_ids = original.trace_ids or echo.trace_ids
    return distinct
