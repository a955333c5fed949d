"""Runs a scenario in a process group of its own, passing its output on and reading it as logs."""

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sandtrace._config import ConfigError
from sandtrace._logs.lines import LineReader
from sandtrace._logs.record import Record
from sandtrace._loop.scenario import End

_TICK = 0.05
_GRACE = 3  # seconds between asking the group to end and killing it
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@dataclass
class _Stream:
    reader: LineReader
    echo: int | None
    at_line_start: bool = True

    def pass_on(self, data: bytes) -> None:
        self.at_line_start = data.endswith(b"\n")
        while data and self.echo is not None:
            try:
                data = data[os.write(self.echo, data) :]
            except BlockingIOError:
                time.sleep(0.01)
            except OSError:  # nobody reads on; the logs still count
                self.echo = None


class Scenario:
    def __init__(self, fields: Mapping[str, str], echo: tuple[int | None, int | None]) -> None:
        """`echo` names the descriptors to which stdout and stderr are passed on."""
        names = ("stdout", "stderr")
        self._streams = [_Stream(LineReader("output", name, fields), to) for name, to in zip(names, echo, strict=True)]
        self._selector = selectors.DefaultSelector()
        self._signals: list[int] = []

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Ctrl-C and its like end the scenario, not sandtrace. A signal that is ignored, as under nohup, stays so."""
        former = {number: signal.getsignal(number) for number in _ENDING_SIGNALS}
        for number, handler in former.items():
            if handler is not signal.SIG_IGN:
                signal.signal(number, lambda number, _: self._signals.append(number))
        try:
            yield
        finally:
            for number, handler in former.items():
                signal.signal(number, handler)

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        keep: Callable[[Iterable[Record]], None],
        tick: Callable[[], None],
        *,
        timeout: float | None,
        settle: float,
        always_settle: bool,
    ) -> End:
        """After the scenario's exit, waits up to `settle` seconds for what it left running."""
        try:
            pipe = subprocess.PIPE
            # Descriptors that the caller passed, as in `cmd <(…)`, reach the scenario. Ours are not inheritable.
            process = subprocess.Popen(
                command, env=environment, stdout=pipe, stderr=pipe, start_new_session=True, close_fds=False
            )
        except OSError as error:
            raise ConfigError(f"cannot run {command[0]!r}: {error.strerror}") from None
        end = End(0)
        deadline = None if timeout is None else time.monotonic() + timeout
        kill_at = leave_at = None
        next_tick = 0.0
        with process:
            for file, stream in zip((process.stdout, process.stderr), self._streams, strict=True):
                assert file is not None
                self._selector.register(file, selectors.EVENT_READ, stream)
            while True:
                self._read(keep, _TICK if self._selector.get_map() else 0.002)
                now = time.monotonic()
                if now >= next_tick:
                    tick()
                    next_tick = now + _TICK
                exited = process.poll() is not None
                if end.cut_short is None and (self._signals or (deadline and now >= deadline and not exited)):
                    end.cut_short = "interrupt" if self._signals else "timeout"
                    _signal_group(process.pid, self._signals.pop(0) if self._signals else signal.SIGTERM)
                    kill_at = now + _GRACE
                if kill_at and (now >= kill_at or self._signals):
                    _signal_group(process.pid, signal.SIGKILL)
                    kill_at = None
                if exited:
                    leave_at = leave_at or now + settle
                    end.left_running = bool(self._selector.get_map()) or _signal_group(process.pid, 0)
                    if (
                        (now >= leave_at and not kill_at)
                        if end.left_running
                        else (now >= leave_at or not always_settle)
                    ):
                        break
            # What is in the pipes now is read, but a child that writes without end must not hold us.
            for _ in range(16):
                self._read(keep, 0)
            end.left_running = bool(self._selector.get_map()) or _signal_group(process.pid, 0)
        for stream in self._streams:
            keep(stream.reader.close())
            if not stream.at_line_start:
                stream.pass_on(b"\n")
        end.exit_code = process.returncode
        return end

    def _read(self, keep: Callable[[Iterable[Record]], None], seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            if data := os.read(key.fd, 1 << 16):
                key.data.pass_on(data)
                keep(key.data.reader.feed(data))
            else:
                self._selector.unregister(key.fileobj)


def _signal_group(group: int, number: int) -> bool:
    """False if the group is empty."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
