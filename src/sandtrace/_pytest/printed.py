"""The log lines in the output that pytest captures, and shows only for a test that fails."""

import os
import time
from collections.abc import Iterator, Mapping

import pytest

from sandtrace import _semconv as sc
from sandtrace._distro import hub
from sandtrace._logs.lines import LineReader
from sandtrace._logs.record import Record
from sandtrace._logs.spool import Spool

Report = pytest.TestReport | pytest.CollectReport


def printed(report: Report, fields: Mapping[str, str]) -> Iterator[Record]:
    if hasattr(report, "node"):  # an xdist worker's, which that worker has read
        return
    # A report also holds the output of its test's earlier phases.
    phase = "" if report.when == "collect" else f" {report.when}"
    for title, text in report.sections:
        if title in (f"Captured stdout{phase}", f"Captured stderr{phase}"):
            reader = LineReader("pytest", f"{report.nodeid}, {title.lower()}", fields)
            yield from reader.feed(text.encode(errors="backslashreplace")) + reader.close()


class Relay:
    """Hands those lines to the `sandtrace run` that pytest is part of."""

    def __init__(self, folder: str) -> None:
        self._spool = Spool(folder)
        self._relay = hub.guarded(self._write)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._relay(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._relay(report)

    def pytest_unconfigure(self) -> None:
        self._spool.close()

    def _write(self, report: Report) -> None:
        for record in printed(report, hub.field_names):
            if record.severity or record.time or record.file:  # `{"message": …}` alone is some API's reply
                record.time = time.time_ns()
                if record.channel != "sandtrace":
                    record.exec_id = os.environ.get(sc.ENV_EXEC_ID) or None
                self._spool.write(record)
