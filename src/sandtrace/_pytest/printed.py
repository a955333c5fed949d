"""The log lines in the output that pytest captures, and shows only for a test that fails."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping

import pytest

from sandtrace import _semconv as sc
from sandtrace._distro import hub
from sandtrace._logs.lines import LEVEL_KEY, LineReader
from sandtrace._logs.record import Record, loss
from sandtrace._logs.spool import LOSS_NOTICE, Spool


def printed(report: pytest.TestReport | pytest.CollectReport, fields: Mapping[str, str]) -> Iterator[Record]:
    if hasattr(report, "node"):  # an xdist worker's, which that worker has read
        return
    # A report also holds the output of its test's earlier phases.
    phase = "" if report.when == "collect" else f" {report.when}"
    for title, text in report.sections:
        if title in (f"Captured stdout{phase}", f"Captured stderr{phase}"):
            reader = LineReader("pytest", f"{report.nodeid}, {title.lower()}", fields)
            records = reader.feed(text.encode(errors="backslashreplace")) + reader.close()
            # Tests also print binary data and APIs' replies. These have no level, and are no loss if unreadable.
            logs = [record for record in records if record.channel != "sandtrace" and (record.severity or record.file)]
            yield from logs
            if logs or LEVEL_KEY.search(text) or LOSS_NOTICE in text:
                yield from (record for record in records if record.channel == "sandtrace")


class Relay:
    """Hands those lines to the `sandtrace run` that pytest is part of."""

    def __init__(self, folder: str, config: pytest.Config) -> None:
        self._spool = Spool(folder)
        self._relay = hub.guarded(self._write)
        self._captures = config.getoption("capture", "no") != "no"
        self._unfinished: set[str] = set()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._relay(report)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._unfinished.add(nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._relay(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._unfinished.discard(nodeid)

    def pytest_unconfigure(self) -> None:
        for test in sorted(self._unfinished) if self._captures else ():
            self._spool.write(loss(f"pytest ended during {test}, so that test's output is unread", time.time_ns()))
        self._spool.close()

    def _write(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        now = time.time_ns()
        began = getattr(report, "start", 0) * 1e9 or now
        for record in printed(report, hub.field_names):
            # A line's own time may lack its zone, or be old.
            if not began <= record.time <= now:
                record.time = now
            if record.channel != "sandtrace":
                record.exec_id = os.environ.get(sc.ENV_EXEC_ID) or None
            self._spool.write(record)
