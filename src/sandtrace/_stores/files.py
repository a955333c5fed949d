"""Log files, standard input and pipes, read as a store."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from sandtrace._config import ConfigError
from sandtrace._logs.lines import LineReader
from sandtrace._logs.record import Record
from sandtrace._logs.selection import Census, Selection

_BLOCK = 1 << 18


class FileStore:
    def __init__(
        self, paths: Sequence[str], fields: Mapping[str, str], progress: Callable[[int], None] | None = None
    ) -> None:
        self._paths, self._fields = list(dict.fromkeys(paths)), fields
        self._stdin: bytes | None = None

    def last_run(self) -> str | None:
        return None

    def census(self, selection: Selection) -> Census:
        census = Census()
        for record in self.records(selection):
            census.add(record)
        return census

    def records(self, selection: Selection) -> Iterator[Record]:
        for path in self._paths:
            reader = LineReader("file", path, self._fields)
            if path == "-":
                self._stdin = data = sys.stdin.buffer.read() if self._stdin is None else self._stdin
            else:
                try:
                    with open(path, "rb") as file:
                        data = file.read()
                except OSError as error:
                    raise ConfigError(f"cannot read {path}: {error.strerror}") from None
            yield from filter(selection.matches, [*reader.feed(data), *reader.close()])

    def query(self, text: str) -> Iterator[dict[str, Any]]:
        raise ConfigError("log files have no query language; use jq, or `sandtrace run -- cat FILE` first")
