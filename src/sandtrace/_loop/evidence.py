"""All that a verdict needs to know of a run, gathered from its notable records in bounded memory."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from sandtrace import _semconv as sc
from sandtrace._logs.levels import ERROR
from sandtrace._logs.record import Record
from sandtrace._logs.selection import Census
from sandtrace._loop import echoes, trail
from sandtrace._loop.allowlist import Policy
from sandtrace._loop.grouping import MAX_DISTINCT, Error, Grouping
from sandtrace._loop.paths import Paths
from sandtrace._loop.scenario import Begin, End, from_record

_MAX_CAUSES = 10


@dataclass
class Scenario:
    begin: Begin | None = None
    end: End | None = None


@dataclass
class Evidence:
    census: Census
    errors: list[Error] = field(default_factory=list)
    overflow: int = 0
    scenarios: list[Scenario] = field(default_factory=list)
    unleveled: int = 0
    unleveled_example: str = ""
    unfinished: list[str] = field(default_factory=list)
    set_aside: int = 0
    echoed: int = 0


def scenarios(own: Iterable[Record]) -> list[Scenario]:
    found: dict[str | None, Scenario] = {}
    for record in own:
        if record.event in (sc.EVENT_RUN_BEGIN, sc.EVENT_RUN_END):
            scenario = found.setdefault(record.run_id, Scenario())
            match from_record(record):
                case Begin() as begin:
                    scenario.begin = begin
                case End() as end if not (scenario.end and scenario.end.exit_code):
                    scenario.end = end
    return list(found.values())


def gather(
    census: Census, notable: Iterable[Record], everything: Callable[[], Iterable[Record]], paths: Paths, policy: Policy
) -> Evidence:
    evidence = Evidence(census)
    grouping = Grouping(paths, policy)
    unleveled: Counter[int] = Counter()
    examples: dict[int, str] = {}
    facts = []
    halves: dict[str | None, str | None] = {}  # commands of which only the beginning, or only the end, was met so far
    for record in notable:
        if record.severity >= ERROR:
            grouping.add(record)
        if record.channel != "sandtrace":
            if not record.severity:
                key = echoes.look(record).headline if len(unleveled) < MAX_DISTINCT else 0
                unleveled[key] += 1
                examples.setdefault(key, record.message[:80])
        elif (begins := record.event == sc.EVENT_EXEC_BEGIN) or trail.ends_command(record):
            if record.exec_id in halves:
                del halves[record.exec_id]
            else:
                halves[record.exec_id] = str(record.fields.get(sc.COMMAND, record.exec_id)) if begins else None
        elif record.event == sc.EVENT_LOSS:
            if len(census.missing) < _MAX_CAUSES and record.message not in census.missing:
                census.missing.append(record.message)
        elif record.event == sc.EVENT_SET_ASIDE:
            evidence.set_aside += int(trail.number(record.fields.get(sc.SET_ASIDE_COUNT)) or 0)
        elif record.event in (sc.EVENT_RUN_BEGIN, sc.EVENT_RUN_END):
            facts.append(record)
    evidence.errors, evidence.overflow = grouping.errors(), grouping.overflow
    evidence.scenarios = scenarios(facts)
    evidence.unfinished = sorted(command for command in halves.values() if command is not None)

    tracebacks = [error for error in evidence.errors if error.crashes and echoes.is_text(error.first)]
    if (unleveled or tracebacks) and any(channel == "python" for _, channel in census.counts):
        _explain(everything(), unleveled, tracebacks)
        evidence.errors = [error for error in evidence.errors if error.count]
    if len({channel for _, channel in census.counts} & echoes.OVERLAPPING) > 1:
        evidence.echoed = echoes.count(everything())
    evidence.unleveled = (+unleveled).total()
    evidence.unleveled_example = min((examples[key] for key in +unleveled), default="")
    return evidence


def _explain(records: Iterable[Record], unleveled: Counter[int], tracebacks: list[Error]) -> None:
    """Strikes off printed lines whose level the logging bridge saw, such as a warning's traceback."""
    printed = {crash: error for error in tracebacks for crash in error.crashes}
    for record in records:
        if record.channel == "python":
            if unleveled and (key := echoes.look(record).headline) in unleveled:
                unleveled[key] -= 1
            if record.severity < ERROR and (crash := echoes.crash(record)) in printed:
                printed[crash].count = max(0, printed[crash].count - 1)
