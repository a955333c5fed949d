"""`check` on a million JSON lines, beside jq and DuckDB selecting the errors; then growth, memory, all errors."""

import json
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.row import Row

LINES, RUNS, LIMIT_MB = 1_000_000, 3, 200
SANDTRACE = str(Path(sys.executable).with_name("sandtrace"))
DUCKDB = """
import duckdb
print(duckdb.sql("select count(*) from (select * from read_json('app.log') where level = 'error')").fetchall()[0][0])
"""


def write(path, error_every, times=1):
    """structlog's form, about 220 bytes a line. One line in twenty is a warning."""
    with path.open("w") as file:
        for n in range(LINES):
            level = "error" if n % error_every == 0 else "warning" if n % 20 == 1 else "info"
            record = {
                "timestamp": datetime.fromtimestamp(1.9e9 + n / 1e3, UTC).isoformat(),
                "level": level,
                "event": f"charge {'failed' if level == 'error' else 'accepted'} for order {n}",
                "service": "shop",
                "request_id": f"req-{n // 10:06}",
                "pathname": "shop/pay.py",
                "lineno": 24,
                "duration_ms": n % 977 / 10,
            }
            print(json.dumps(record), file=file)
    size = path.stat().st_size
    with path.open("rb") as first, path.open("ab") as file:
        for _ in range(times - 1):
            first.seek(0)
            for offset in range(0, size, 1 << 20):
                file.write(first.read(min(1 << 20, size - offset)))


def timed(folder, *command):
    """Seconds, peak megabytes and output."""
    began = time.perf_counter()
    # GNU time, since a child of this process would start with this process's peak.
    done = subprocess.run(["time", "-o", "peak", "-f", "%M", *command], cwd=folder, capture_output=True)
    return time.perf_counter() - began, int((folder / "peak").read_text().split()[-1]) / 1024, done.stdout


def ours(folder, errors, lines=LINES):
    seconds, peak, output = timed(folder, SANDTRACE, "check", "--json", "app.log")
    verdict = json.loads(output)
    assert (verdict["records"], [error["count"] for error in verdict["errors"]]) == (lines, [errors])
    return seconds, peak


def jq(folder, errors):
    seconds, _, output = timed(folder, "jq", "-c", 'select(.level == "error")', "app.log")
    assert output.count(b"\n") == errors
    return seconds


def duckdb(folder, errors):
    seconds, _, output = timed(folder, sys.executable, "-c", DUCKDB)
    assert int(output.split()[-1]) == errors
    return seconds


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder, errors = Path(name), LINES // 100
        write(folder / "app.log", 100)
        runs = [(*ours(folder, errors), jq(folder, errors), duckdb(folder, errors)) for _ in range(RUNS)]
        seconds, peak, by_jq, by_duckdb = (sorted(column)[RUNS // 2] for column in zip(*runs, strict=True))
        write(folder / "app.log", 100, 10)
        tenfold, tenfold_peak = ours(folder, 10 * errors, 10 * LINES)
        write(folder / "app.log", 1)
        (failing, failing_peak), failing_jq = ours(folder, LINES), jq(folder, LINES)
    return [
        Row("`check` on 1,000,000 JSON lines, 1% errors", seconds, by_jq, "jq", "s", 0.5),
        Row("The same", seconds, by_duckdb, "DuckDB", "s"),
        Row("`check` on 10,000,000 JSON lines", tenfold, 10 * seconds, "ten times our million", "s", 1.0),
        Row("`check` on 1,000,000 JSON lines, all errors", failing, failing_jq, "jq", "s"),
        Row("Peak memory, 1,000,000 JSON lines", peak, LIMIT_MB, "the limit", "MB", 1.0),
        Row("Peak memory, 10,000,000 JSON lines", tenfold_peak, LIMIT_MB, "the limit", "MB", 1.0),
        Row("Peak memory, 1,000,000 JSON errors", failing_peak, LIMIT_MB, "the limit", "MB", 1.0),
    ]
