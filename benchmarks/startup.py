"""Starting and ending an empty program, beside the stock distro, and ending one whose endpoint has stalled."""

import compileall
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from pathlib import Path

import sandtrace
from benchmarks.row import Row
from tests.distro import stock
from tests.distro.endpoint import Endpoint
from tests.project import BIN, clean_environment

ROUNDS = 9
_LOGS_AND_ENDS = """
import logging, time
from opentelemetry import metrics, trace
trace.get_tracer("shop").start_span("pay").end()
metrics.get_meter("shop").create_counter("orders").add(1)
logging.error("failed")
print(time.time())
"""


def _stock_python(folder: Path) -> Path:
    """This environment with the stock distro in the place of sandtrace, whose instrumentor would slow the peer."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "sandtrace" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    (packages / "stock.pth").write_text(stock.folder_with("opentelemetry-distro"))
    return folder / "bin" / "python"


def measure() -> list[Row]:
    compileall.compile_dir(Path(sandtrace.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder, Endpoint() as endpoint:

        def run(*command: object, exit_code: int = 0, **env: str) -> str:
            env = clean_environment() | endpoint.env | env
            done = subprocess.run(list(map(str, command)), cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == exit_code, done.stderr
            return done.stdout

        def milliseconds(*command: object, exit_code: int = 0) -> float:
            began = time.perf_counter()
            run(*command, "-c", "pass", exit_code=exit_code)
            return (time.perf_counter() - began) * 1e3

        peer_python = _stock_python(Path(folder, "stock"))
        ours, peer = ((python, BIN / "opentelemetry-instrument", python) for python in (sys.executable, peer_python))
        probe = "import sys; print('sandtrace' in sys.modules, 'opentelemetry.distro' in sys.modules)"
        assert (run(*ours, "-c", probe), run(*peer, "-c", probe)) == ("True False\n", "False True\n")
        under_run = (BIN / "sandtrace", "run", "--", sys.executable)
        rounds = [
            (milliseconds(*ours), milliseconds(*peer), milliseconds(*under_run, exit_code=3)) for _ in range(ROUNDS)
        ]
        distro, stock_distro, gate = map(min, zip(*rounds, strict=True))

        def exit_delay(command: tuple[object, ...]) -> float:
            ended = float(run(*command, "-c", _LOGS_AND_ENDS, OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf"))
            return time.time() - ended

        endpoint.open.clear()
        delays = exit_delay(ours), exit_delay(peer)
    return [
        Row("`opentelemetry-instrument python -c pass`", distro, stock_distro, "the stock distro", "ms", 1.0),
        Row("`sandtrace run -- python -c pass`", gate, stock_distro, "the stock distro", "ms", 1.5),
        Row("Exit with the endpoint stalled", *delays, "the stock distro", "s"),
    ]
