"""Make an output appear whole or not at all.

It is written into a hidden folder beside its target, with any companion files, and then renamed.
A lock in that folder tells a running job from one that was killed.
"""

import errno
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

_PREFIX, _SUFFIX = ".srflow-", ".tmp"
# Neither name looks like an image's, so no other program's search picks them up.
_OUTPUT, _LOCK = ".partial", ".lock"
_LOCKING_SECONDS = 0.2

_open_folders: set[Path] = set()


@dataclass(frozen=True)
class Staging:
    """An output on its way to `target`. It is written to `path`, and companions to `path` + end."""

    path: Path
    target: Path

    def sync(self) -> None:
        """Force everything written so far onto the disk."""
        for path in self.path.parent.rglob("*"):
            if path.name != _LOCK:
                _sync(path)

    def commit(self, *, overwrite: bool, fsync: bool = False) -> None:
        """Move the companions and then the output into place, or raise `FileExistsError`."""
        if not overwrite:
            refuse_existing(self.target)
        moves = {
            written: self.target.with_name(self.target.stem + written.name.removeprefix(_OUTPUT))
            for written in self.path.parent.glob(f"{_OUTPUT}?*")
        }
        for written, final in moves.items():
            # A job that was killed here leaves the very same sidecars, which may stand.
            if not overwrite and not _is_same_small_file(written, final):
                refuse_existing(final)
        for written, final in (*moves.items(), (self.path, self.target)):
            if written.is_dir() and final.is_dir():  # A rename cannot replace a folder.
                final.rename(written.with_name(f".replaced{written.name}"))
            written.replace(final)
        if fsync:
            _sync(self.target.parent)


@contextmanager
def staged(target: Path) -> Iterator[Staging]:
    """Make room for an output, and remove whatever of it was not committed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    folder = target.parent / f"{_PREFIX}{os.urandom(8).hex()}{_SUFFIX}"
    _open_folders.add(folder)
    try:
        folder.mkdir()
        with FileLock(folder / _LOCK):
            yield Staging(folder / _OUTPUT, target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _open_folders.discard(folder)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a temporary path, and move it over `target` if all went well."""
    with staged(target) as stage:
        yield stage.path
        stage.commit(overwrite=True)


def refuse_existing(path: Path) -> None:
    """Raise `FileExistsError` if anything has this name."""
    if os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, "it exists; --overwrite replaces it", str(path))


def is_temporary(name: str) -> bool:
    """Tell whether a name is that of a folder in which an output is staged."""
    return name.startswith(_PREFIX) and name.endswith(_SUFFIX)


def remove_stale(folder: Path, *, recursive: bool = False) -> None:
    """Remove what killed jobs left in a folder. The files of running jobs stay."""
    unlocked: list[Path] = []
    for parent, children, _ in os.walk(folder):
        unlocked += filter(_is_unlocked, (Path(parent, n) for n in children if is_temporary(n)))
        children[:] = [name for name in children if recursive and not name.startswith(".")]
    if not all((each / _OUTPUT).exists() for each in unlocked):
        time.sleep(_LOCKING_SECONDS)  # A job may have made its folder and be about to lock it.
    for stale in filter(_is_unlocked, unlocked):
        shutil.rmtree(stale, ignore_errors=True)


def abandon_all() -> None:
    """Remove this process's unfinished outputs from under their jobs, before it ends abruptly."""
    for folder in list(_open_folders):
        shutil.rmtree(folder, ignore_errors=True)


def _is_unlocked(folder: Path) -> bool:
    try:
        with FileLock(folder / _LOCK, blocking=False):
            return True
    except OSError:  # It is locked, or another user's.
        return False


def _is_same_small_file(first: Path, second: Path) -> bool:
    are_files = first.is_file() and second.is_file()
    return are_files and first.read_bytes() == second.read_bytes()


def _sync(path: Path) -> None:
    if path.is_dir() and os.name == "nt":
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
