"""Notices a log file that was written and rotated away between two looks. Others may have come and gone before it."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator

_NUMBERING = re.compile(r"[._-]\d[\d._T:-]*(?<!\.)(?=\.|$)")
_COMPRESSED = re.compile(r"\.(gz|zip|bz2|xz|zst)$")


def _originals(name: str) -> set[str]:
    """app.log for app.log.1, app.log.2.gz and app-2030-01-31.log."""
    name = _COMPRESSED.sub("", name)
    return {name[: match.start()] + name[match.end() :] for match in _NUMBERING.finditer(name)}


class Rotations:
    def __init__(self) -> None:
        self._names: defaultdict[str, set[str]] = defaultdict(set)  # of the files followed, by folder
        self._seen: set[tuple[int, int]] = set()
        self._older: set[tuple[int, int, int]] = set()  # with the time of writing, since a removed file's id is reused
        self.missed: set[str] = set()

    def follow(self, path: str, key: tuple[int, int]) -> None:
        folder, name = os.path.split(path)
        # A glob may match app.log.1 too. But app-1.log is then as likely another writer's.
        if not name.startswith(tuple(_originals(name) & self._names[folder])):
            self._names[folder].add(name)
            self._seen.add(key)

    def look(self, *, first: bool) -> None:
        for original, status in self._copies():
            key = status.st_dev, status.st_ino
            if first:
                self._older.add((*key, status.st_mtime_ns))
            elif status.st_size and key not in self._seen and (*key, status.st_mtime_ns) not in self._older:
                self.missed.add(original)

    def _copies(self) -> Iterator[tuple[str, os.stat_result]]:
        for folder, names in self._names.items():
            with contextlib.suppress(OSError):
                for name in set(os.listdir(folder or os.curdir)) - names:
                    for original in _originals(name) & names:
                        with contextlib.suppress(OSError):
                            yield os.path.join(folder, original), os.stat(os.path.join(folder, name))
