"""Catches the processes that a local backend starts for a command, to measure them and hand them trace context.

Every library ends up in `subprocess.Popen`, be it through asyncio, anyio or a PTY, and its children are reaped by
`os.waitpid`. Both are patched on first use, and leave every process alone that no meter is watching for.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary

from sandtrace._sandbox.guard import guard
from sandtrace._sandbox.measure_process import Measurement, Process
from sandtrace._sandbox.wrapping import FunctionWrapper

__all__ = ["Measurement", "Meter", "uninstall"]

_AUTO_INSTRUMENTATION = os.path.join("opentelemetry", "instrumentation", "auto_instrumentation")

_Popen = subprocess.Popen  # the class itself, should a test have put a mock under its name
_meter: ContextVar["Meter | None"] = ContextVar("sandtrace.meter", default=None)
_unreaped: WeakValueDictionary[int, Process] = WeakValueDictionary()
_patched: list[tuple[object, str, object, object]] = []
_patching = threading.Lock()


class Meter:
    """The processes of one command. They get `variables` in their environment, where None removes one."""

    def __init__(self, variables: Mapping[str, str | None] | None = None) -> None:
        self._variables = variables or {}
        self._processes: list[Process] = []
        self._watching = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Claims the processes that this block starts, also from its tasks and `to_thread` calls."""
        with guard:
            _install()
        token = _meter.set(self)
        self._watching += 1
        try:
            yield
        finally:
            self._watching -= 1  # a task that outlives the block keeps its copy of the context
            with suppress(ValueError):  # an abandoned coroutine is closed in the garbage collector's context
                _meter.reset(token)

    def read(self) -> Measurement:
        """What the processes have used so far. They may outlive the block."""
        return Measurement.total([process.read() for process in self._processes])

    def _environment(self, given: Mapping[Any, Any] | None) -> dict[str, str]:
        pairs = (os.environ if given is None else given).items()
        merged = {**{os.fsdecode(name): os.fsdecode(value) for name, value in pairs}, **self._variables}
        environment = {name: value for name, value in merged.items() if value is not None}
        if _AUTO_INSTRUMENTATION in environment.get("PYTHONPATH", ""):
            # Its sitecustomize prints an error in every Python that lacks OpenTelemetry.
            folders = environment.pop("PYTHONPATH").split(os.pathsep)
            if kept := [folder for folder in folders if not folder.endswith(_AUTO_INSTRUMENTATION)]:
                environment["PYTHONPATH"] = os.pathsep.join(kept)
        return environment


def uninstall() -> None:
    """Restores what was patched. A patch that another library has since wrapped stays, and does nothing."""
    with _patching:
        while _patched:
            owner, name, original, patch = _patched.pop()
            if vars(owner)[name] is patch:
                setattr(owner, name, original)
    for process in list(_unreaped.values()):
        process.stop_sampling()
    _unreaped.clear()


def _install() -> None:
    with _patching:
        if _patched:
            return
        points: list[tuple[object, str, Any]] = [(_Popen, "__init__", _spawn)]
        if sys.platform == "linux":
            points += [(_Popen, "poll", _poll), (os, "waitpid", _waitpid)]
        for owner, name, wrapper in points:
            original = vars(owner)[name]
            patch = FunctionWrapper(original, wrapper)
            setattr(owner, name, patch)
            _patched.append((owner, name, original, patch))


def _spawn(wrapped: Callable[..., None], popen: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    meter = _meter.get()
    if meter is None or not meter._watching:
        return wrapped(*args, **kwargs)
    with suppress(Exception):  # Popen has its own words for a bad environment
        kwargs = {**kwargs, "env": meter._environment(kwargs.get("env"))}
    wrapped(*args, **kwargs)
    if sys.platform == "linux":
        with suppress(OSError, RuntimeError):  # no /proc, or no more threads
            process = _unreaped[popen.pid] = Process(popen.pid, forked=kwargs.get("preexec_fn") is not None)
            meter._processes.append(process)
    return None


def _poll(wrapped: Callable[..., int | None], popen: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int | None:
    if popen.pid not in _unreaped:
        return wrapped(*args, **kwargs)
    # `poll` reaps through a private copy of `os.waitpid`; `wait` looks it up.
    with suppress(subprocess.TimeoutExpired):
        _Popen.wait(popen, 0)
    code: int | None = popen.returncode
    return code


def _waitpid(wrapped: Callable[..., Any], _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    process = _unreaped.get(args[0]) if args[1:] in ((0,), (os.WNOHANG,)) else None
    if process is None:
        return wrapped(*args, **kwargs)
    pid, status = process.reap(args[1])
    _unreaped.pop(pid, None)
    return pid, status
