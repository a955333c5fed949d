"""Writes records through to a run's folder, so that nothing depends on how the process ends."""

import contextlib
import os
from typing import Any

import msgspec

from sandtrace._logs.record import Record

SUFFIX = ".jsonl"
# A writer that fails removes INTACT and leaves the cause as the target of the link LOST:
# neither needs a file descriptor or a free block.
INTACT = "intact"
LOST = "lost"
LOSS_NOTICE = "sandtrace: logs were lost: "
MAX_RECORD_BYTES = 16 << 20
_MAX_DEPTH = 32


def text_of(value: object) -> str:
    """Any value as text that can be encoded."""
    try:
        text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    except Exception:
        text = f"<unprintable {type(value).__name__}>"
    return text.encode(errors="backslashreplace").decode()


def plain(value: object, _parents: tuple[int, ...] = ()) -> Any:
    """Any value as data that JSON and OTLP can both carry."""
    if value is None or type(value) in (bool, float) or (type(value) is int and value.bit_length() < 64):
        return value
    if isinstance(value, dict | list | tuple):
        if id(value) in _parents or len(_parents) >= _MAX_DEPTH:
            return "…"
        _parents += (id(value),)
        if isinstance(value, dict):
            return {text_of(key): plain(item, _parents) for key, item in list(value.items())}
        return [plain(item, _parents) for item in value]
    return text_of(value)


def report_loss(folder: str, cause: str) -> None:
    with contextlib.suppress(OSError):
        os.symlink(text_of(cause)[:200], os.path.join(folder, LOST))
    try:
        os.unlink(os.path.join(folder, INTACT))
    except FileNotFoundError:
        pass
    except OSError:  # another user's process, or a read-only mount: only its output reaches the reader
        with contextlib.suppress(OSError):
            os.write(2, f"\n{LOSS_NOTICE}{text_of(cause)}\n".encode())


class Spool:
    """Appends each record with one write. Safe across threads, forks and signal handlers; never raises."""

    def __init__(self, folder: str, name: str = "") -> None:
        self._folder = folder
        self._path = os.path.join(folder, (name or f"{os.getpid()}-{os.urandom(4).hex()}") + SUFFIX)
        self._file = (-1, -1, -1)
        self._reported = False

    def write(self, record: Record) -> None:
        try:
            try:
                line = msgspec.json.encode(record, enc_hook=text_of)
            except Exception:
                line = msgspec.json.encode(Record(*map(plain, msgspec.structs.astuple(record))))
            if len(line) > MAX_RECORD_BYTES:
                raise ValueError(f"a record is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
            if os.write(self._descriptor(), line + b"\n") <= len(line):
                raise OSError("a record was written in part; the disk may be full")
        except Exception as error:
            if not self._reported:
                self._reported = True
                report_loss(self._folder, getattr(error, "strerror", None) or str(error))

    def close(self) -> None:
        if self._is_open():
            os.close(self._file[0])
        self._file = (-1, -1, -1)

    def _is_open(self) -> bool:
        # A daemon closes every descriptor, and then reuses the numbers for files of its own.
        try:
            status = os.fstat(self._file[0])
        except OSError:
            return False
        return (status.st_dev, status.st_ino) == self._file[1:]

    def _descriptor(self) -> int:
        if not self._is_open():
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            status = os.fstat(descriptor)
            self._file = (descriptor, status.st_dev, status.st_ino)
        return self._file[0]
