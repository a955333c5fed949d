"""Joins a Python process to the `sandtrace run` that started it. What is heavy waits until the program needs it."""

import functools
import os
from typing import Any

from sandtrace import _semconv as sc
from sandtrace._distro import capture, hub, otel_logs
from sandtrace._distro.imports import when_imported
from sandtrace._logs.spool import Spool


@functools.cache
def join_run() -> bool:
    """False where there is no run, or its folder is out of sight, as in a container."""
    folder = os.environ.get(sc.ENV_SPOOL, "")
    if not os.path.isdir(folder):
        return False
    capture.subscribe(Spool(folder).write)
    _prepare()
    return True


@hub.guarded
def _prepare() -> None:
    from sandtrace import _hosts

    if address := os.environ.get(sc.ENV_RECEIVER):
        otel_logs.spare_receiver(address)
    for name in getattr(_hosts, "MODULES", ()):
        when_imported(name, _instrument)


@hub.guarded
def _instrument(_: Any) -> None:
    from sandtrace._distro.instrumentor import SandboxInstrumentor

    if not (instrumentor := SandboxInstrumentor()).is_instrumented_by_opentelemetry:
        instrumentor.instrument()
