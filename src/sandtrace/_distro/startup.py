"""Joins a Python process to the `sandtrace run` that started it. What is heavy waits until the program needs it."""

import functools
import os

from sandtrace import _hosts
from sandtrace import _semconv as sc
from sandtrace._distro import capture, hub, otel_logs, sandbox_logs, standby
from sandtrace._distro.imports import when_imported
from sandtrace._logs.spool import Spool


@functools.cache
def join_run() -> bool:
    """False where there is no run, or its folder is out of sight, as in a container."""
    folder = os.environ.get(sc.ENV_SPOOL, "")
    if not os.path.isdir(folder):
        return False
    capture.subscribe(Spool(folder).write)
    if address := os.environ.get(sc.ENV_RECEIVER):
        otel_logs.spare_receiver(address)
    standby.install()
    sandbox_logs.listen(spooled=True)
    for name in _hosts.MODULES:
        when_imported(name, lambda _: _instrument())
    return True


@functools.cache
@hub.guarded
def _instrument() -> None:
    from sandtrace._distro.instrumentor import SandboxInstrumentor

    SandboxInstrumentor().instrument()
