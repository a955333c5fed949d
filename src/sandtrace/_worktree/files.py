"""Lists a worktree's files, and fingerprints them to tell whether it changed."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from sandtrace._worktree.git import Git

_MAX_WALKED = 20_000
_MAX_HASHED_BYTES = 4 << 20
_NOT_SOURCE = ("node_modules", "site-packages", "__pycache__", "venv")
# Made by a run rather than by an edit.
_PRODUCTS = (".log", ".pyc", "sandtrace-report.html")


def _walk(root: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_SOURCE)
        prefix = os.path.join(os.path.relpath(folder, root), "").removeprefix("./")
        yield from (prefix + name for name in sorted(names))


def listing(root: Path, git: Git | None) -> Collection[str]:
    return git.index().keys() | git.changed() if git else list(islice(_walk(root), _MAX_WALKED))


def _version(path: Path, algorithm: str | None, tracked: bool) -> str | None:
    """With an algorithm, the id that git would give the content, so that a commit alone is no change."""
    try:
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):  # a submodule
            return "changed"
        if not tracked and (not status.st_size or path.name.endswith(_PRODUCTS)):
            return None
        if not algorithm or status.st_size > _MAX_HASHED_BYTES:
            return f"{status.st_size} {status.st_mtime_ns}"
        data = os.fsencode(os.readlink(path)) if stat.S_ISLNK(status.st_mode) else path.read_bytes()
    except OSError:
        return None
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def fingerprint(root: Path, git: Git | None, outputs: Collection[str] = ()) -> str:
    index = git.index() if git else {}
    algorithm = ("sha256" if len(next(iter(index.values()), "")) == 64 else "sha1") if git else None
    changed = git.changed() if git else listing(root, None)
    versions = index | {name: _version(root / name, algorithm, name in index) for name in changed}
    counted = sorted(item for item in versions.items() if item[1] and item[0] not in outputs)
    return hashlib.sha256(ascii(counted).encode()).hexdigest()[:32]


def own_outputs(root: Path, git: Git | None) -> list[str]:
    """The worktree's files that this process's stdout and stderr are redirected to."""
    streams = [status for status in map(os.fstat, (1, 2)) if stat.S_ISREG(status.st_mode)]
    names = (git.changed() if git else listing(root, None)) if streams else ()
    existing = (name for name in names if (root / name).exists())
    return [name for name in existing if any(os.path.samestat((root / name).stat(), stream) for stream in streams)]
