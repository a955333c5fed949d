"""Turns a stream of bytes into records: JSON lines, and the events among the plain lines between them."""

import json
import re
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, cast

import msgspec

from sandtrace._logs import plain
from sandtrace._logs.json_lines import json_record, without_colours
from sandtrace._logs.levels import ERROR, severity_of
from sandtrace._logs.record import CHANNELS, Channel, Record, loss
from sandtrace._logs.spool import LOSS_NOTICE
from sandtrace._logs.spool import plain as encodable

MAX_LINE_BYTES = 4 << 20
MAX_DEPTH = 200
_MAX_WRITERS = 64

_COMPOSE_PREFIX = re.compile(r"([A-Za-z0-9][\w.-]*+) ++\|(?: |$)")
_DOCKER_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{9}Z(?: |$)")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_BRACKET = re.compile(r"[\[\]{}]")
_OBJECT = re.compile(r'\{\s*"')
_LEVEL_KEY = re.compile(r'"(?:log\.)?(?:level(?:_?name)?|severity)" ?:')
_LENIENT = json.JSONDecoder(strict=False)
_decode = msgspec.json.Decoder().decode


class _Document(plain.Block):
    """A JSON object that does not end on its first line: pretty-printed, or cut off."""

    def __init__(self, line: str) -> None:
        super().__init__(line)
        self.size = len(line)

    def take(self, line: str) -> bool:
        if self.lines[-1].startswith("}") or not line.startswith((" ", "\t", "}", '"')):
            return False
        self.size += len(line) + 50  # a short line costs more memory than its text
        self.lines.append(line)
        return True


class LineReader:
    """The records do not depend on how the bytes are divided among the calls of `feed`."""

    def __init__(self, channel: Channel, source: str, fields: Mapping[str, str]) -> None:
        self._channel, self._source, self._fields = channel, source, fields
        self._text_channel = cast(Channel, f"{channel}-text") if f"{channel}-text" in CHANNELS else channel
        self._partial = bytearray()
        self._after_cr = False
        self._number = 0
        # The open event of each container whose lines are interleaved, with the log line that came before it.
        self._open: dict[str, tuple[plain.Block, plain.LogLine | None]] = {}
        self._reported: set[str] = set()
        self._out: list[Record] = []

    def feed(self, data: bytes) -> list[Record]:
        if data:
            data, self._after_cr = data.removeprefix(b"\n") if self._after_cr else data, data.endswith(b"\r")
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            lines = data.split(b"\n")
            self._partial += lines[0][: MAX_LINE_BYTES + 1 - len(self._partial)]
            if len(lines) > 1:
                lines[0] = bytes(self._partial)
                self._partial = bytearray(lines.pop()[: MAX_LINE_BYTES + 1])
                self._read_lines(lines)
        return self._drain()

    def flush(self) -> list[Record]:
        """Ends the events that could still have gone on. Half a line keeps waiting for its other half."""
        for writer in list(self._open):
            self._end(writer)
        return self._drain()

    def close(self) -> list[Record]:
        if self._partial:
            self._read_lines([bytes(self._partial)])
            self._partial.clear()
        return self.flush()

    def _drain(self) -> list[Record]:
        records, self._out = self._out, []
        return records

    def _emit(self, record: Record, channel: Channel, number: int) -> None:
        record.channel, record.seq = channel, number
        self._out.append(record)

    def _lose(self, cause: str, number: int = 0) -> None:
        if cause not in self._reported:
            self._reported.add(cause)
            number = number or self._number
            self._emit(loss(f"{self._source}, line {number}: {cause}"), "sandtrace", number)

    def _read_lines(self, lines: list[bytes]) -> None:
        for line in lines:
            self._number += 1
            self._read_line(line)

    def _read_line(self, raw: bytes) -> None:
        if len(raw) > MAX_LINE_BYTES:
            return self._lose(f"the line is over the limit of {MAX_LINE_BYTES >> 20} MiB; log less in one record")
        line = raw.decode(errors="replace")
        writer = ""
        if not (line.startswith('{"') and line.endswith("}")) or "\x1b" in line:
            line = without_colours(line).strip("\ufeff\0").rstrip()
            if (prefix := _COMPOSE_PREFIX.match(line)) and not severity_of(prefix[1]):
                writer, line = prefix[1], line[prefix.end() :]
            if stamp := _DOCKER_TIME.match(line):
                line = line[stamp.end() :]
            if not line:
                return None
        if self._open and writer in self._open and self._continues(writer, line):
            return None
        if line.lstrip().startswith("{") and self._read_json(writer, line):
            return None
        return self._read_plain(writer, line)

    def _continues(self, writer: str, line: str) -> bool:
        block, _ = self._open[writer]
        if not isinstance(block, _Document):
            return not line.lstrip().startswith('{"') and block.take(line)
        if block.size > MAX_LINE_BYTES:
            del self._open[writer]
            if _LEVEL_KEY.search("".join(block.lines[:100])):
                self._lose(f"the record is over the limit of {MAX_LINE_BYTES >> 20} MiB; log less in it", block.number)
            return False
        return block.take(line)

    def _read_json(self, writer: str, line: str) -> bool:
        """False if the line only looks like JSON."""
        objects, rest = self._objects(line.lstrip())
        if objects:
            self._interrupt(writer)
        for data in objects:
            if record := json_record(data, self._fields):
                self._emit(record, self._channel, self._number)
        if rest == "{" or _OBJECT.match(rest):
            self._begin(writer, _Document(rest))
        elif objects and rest:
            self._read_plain(writer, rest)
        else:
            return not rest
        return True

    def _objects(self, text: str) -> tuple[list[dict[str, Any]], str]:
        """The JSON objects with which a text begins, and what is left of it."""
        if len(text) > MAX_DEPTH and _is_too_deep(text):
            self._lose(f"JSON is nested deeper than the limit of {MAX_DEPTH} levels; log a flatter value")
            return [], ""
        try:
            return [_decode(text)], ""
        except msgspec.DecodeError:
            pass
        # Python writes NaN and lone surrogates, and two writers can share a line.
        objects, start = [], 0
        while _OBJECT.match(text, start):
            try:
                data, start = _LENIENT.raw_decode(text, start)
            except ValueError:
                break
            objects.append(encodable(data))
            while text[start : start + 1] in (" ", "\t", ","):
                start += 1
        return objects, text[start:]

    def _read_plain(self, writer: str, line: str) -> None:
        if line.startswith(LOSS_NOTICE):
            self._emit(loss(line.removeprefix(LOSS_NOTICE)), "sandtrace", self._number)
        elif len(line) > 3 and 4 * (line.count("\ufffd") + line.count("\0")) > len(line):
            self._lose("the encoding cannot be read; convert it to UTF-8, or decompress it")
        elif block := plain.opened_by(line, self._fields):
            self._begin(writer, block)
        elif not self._read_embedded(writer, line) and writer in self._open:
            block, _ = self._open[writer]
            block.patience -= 1
            if block.patience < 0:
                self._end(writer)
            else:
                block.keep(line) if block.unfinished else None

    def _read_embedded(self, writer: str, line: str) -> bool:
        """A record after other text, such as a test runner's dots or a process manager's prefix."""
        if not line.endswith("}") or not (start := _OBJECT.search(line)):
            return False
        objects, _ = self._objects(line[start.start() :])
        records = [record for data in objects if (record := json_record(data, self._fields)) and record.severity]
        if records:
            self._interrupt(writer)
        for record in records:
            self._emit(record, self._channel, self._number)
        return bool(records)

    def _interrupt(self, writer: str) -> None:
        """A JSON line has come."""
        if writer in self._open and not self._open[writer][0].unfinished:
            self._end(writer)

    def _begin(self, writer: str, block: plain.Block) -> None:
        block.number = self._number
        logged = None
        if writer in self._open:
            before, _ = self._open[writer]
            if isinstance(before, plain.LogLine) and isinstance(block, plain.PythonTraceback | plain.Stack):
                logged = before
            else:
                self._end(writer)
        elif len(self._open) >= _MAX_WRITERS:
            self._end(next(iter(self._open)))
        self._open[writer] = block, logged
        if isinstance(block, plain.LogLine) and block.record().severity < ERROR:
            self._end(writer)  # a traceback after it may well be a crash

    def _end(self, writer: str) -> None:
        block, logged = self._open.pop(writer)
        if isinstance(block, _Document):
            return self._end_document(block)
        record = block.record()
        if logged:
            record = logged.join(record) if record else logged.record()
        if record:
            self._emit(record, self._text_channel, (logged or block).number)
        return None

    def _end_document(self, block: _Document) -> None:
        text = "\n".join(block.lines)
        objects, rest = self._objects(text)
        for data in objects:
            if (record := json_record(data, self._fields)) and record.severity:
                self._emit(record, self._channel, block.number)
        if rest and not objects and (block.lines[0] != "{" or _LEVEL_KEY.search(text) or text == "{"):
            self._lose("a JSON record is cut off or damaged; was its writer killed, or the disk full?", block.number)


def _is_too_deep(text: str) -> bool:
    if text.count("{") + text.count("[") <= MAX_DEPTH:
        return False
    steps = (1 if bracket[0] in "[{" else -1 for bracket in _BRACKET.finditer(_STRING.sub("", text)))
    return any(depth > MAX_DEPTH for depth in accumulate(steps))
