"""Make an output appear whole or not at all.

It is written into a hidden folder beside its target, with any companion files, and then renamed.
A lock in that folder tells a running job from one that was killed.
"""

import errno
import itertools
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

_PREFIX, _SUFFIX = ".srflow-", ".tmp"
# Neither name looks like an image's, so no other program's search picks them up.
_OUTPUT, _LOCK = ".partial", ".lock"
_LOCKING_SECONDS = 0.2
# No one else may read an output before it has its permissions. On Windows, this mode would keep
# the output from inheriting those of its folder.
_HIDDEN_MODE = 0o777 if os.name == "nt" else 0o700

_open_folders: set[Path] = set()


@dataclass(frozen=True)
class Staging:
    """An output on its way to `target`. It is written to `path`, and companions to `path` + end."""

    path: Path
    target: Path

    def contents(self) -> list[Path]:
        """List the files and folders that have been written."""
        written = self.path, *self.companions()
        return [
            *written,
            *(inner for path in written if path.is_dir() for inner in path.rglob("*")),
        ]

    def commit(self, *, overwrite: bool) -> None:
        """Move the companions and then the output into place, or raise `FileExistsError`."""
        if not overwrite:
            refuse_existing(self.target)
        moves = self.companions()
        for written, final in moves.items():
            if not overwrite and not is_same_small_file(written, final):
                refuse_existing(final)
        for written, final in (*moves.items(), (self.path, self.target)):
            if written.is_dir() and final.is_dir():  # A rename cannot replace a folder.
                final.rename(written.with_name(f".replaced{written.name}"))
            # An equal sidecar may be the user's own, or be shared with another image.
            if written == self.path or not is_same_small_file(written, final):
                os.replace(written, final)  # noqa: PTH105 (it would make a new path)

    def discard(self) -> None:
        """Remove what has been written, to start again."""
        for written in (self.path, *self.companions()):
            remove(written)

    def companions(self) -> dict[Path, Path]:
        """Map each companion's temporary path to its final one."""
        own, stem, folder = self.path.name, self.target.stem, self.path.parent
        return {
            folder / name: self.target.with_name(stem + name.removeprefix(own))
            for name in os.listdir(folder)  # noqa: PTH208 (a group's other names need no paths)
            if name.startswith(own) and name != own
        }


#: It is called as late as can be, so that a file that is refused makes no folder.
GetStaging = Callable[[], Staging]


class Stager:
    """Stages one thread's outputs. Those bound for one folder at once share a hidden folder.

    Attributes
    ----------
    keeps_folder : bool
        Whether to keep the latest hidden folder for the next output, until `close`.
    """

    def __init__(self, *, keeps_folder: bool = False) -> None:
        self.keeps_folder = keeps_folder
        self._hidden: dict[Path, tuple[Path, ExitStack]] = {}
        self._users: Counter[Path] = Counter()
        self._numbers = itertools.count()

    @contextmanager
    def staged(self, target: Path) -> Iterator[Staging]:
        """Make room for an output. What is not committed is removed with the hidden folder."""
        parent = target.parent
        if parent not in self._hidden:
            self.close()
            holder = ExitStack()
            self._hidden[parent] = holder.enter_context(_hidden_folder(parent)), holder
        self._users[parent] += 1
        stays = False
        try:
            stage = Staging(self._hidden[parent][0] / f".{next(self._numbers)}{_OUTPUT}", target)
            yield stage
            stays = self.keeps_folder and (self._users[parent] > 1 or _is_empty(stage.path.parent))
        finally:
            self._users[parent] -= 1
            if not stays:
                self.close()

    def close(self) -> None:
        """Remove the hidden folders that no output is using."""
        for parent in [parent for parent in self._hidden if not self._users[parent]]:
            del self._users[parent]
            self._hidden.pop(parent)[1].close()


def staged(target: Path) -> AbstractContextManager[Staging]:
    """Make room for an output, and remove whatever of it was not committed."""
    return Stager().staged(target)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a temporary path, and move it over `target` if all went well."""
    with staged(target) as stage:
        yield stage.path
        stage.commit(overwrite=True)


def sync(path: Path) -> None:
    """Force a file's content, or a folder's names, onto the disk."""
    if path.is_dir() and os.name == "nt":
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some shares have no such call.
            raise
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Remove a file or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_same_small_file(first: Path, second: Path) -> bool:
    """Tell whether two paths are files with the same content."""
    are_files = first.is_file() and second.is_file()
    return are_files and first.read_bytes() == second.read_bytes()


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
    if not all(any(each.glob(f"*{_OUTPUT}")) for each in unlocked):
        time.sleep(_LOCKING_SECONDS)  # A job may have made its folder and be about to lock it.
    for stale in filter(_is_unlocked, unlocked):
        shutil.rmtree(stale, ignore_errors=True)


def abandon_all() -> None:
    """Remove this process's unfinished outputs from under their jobs, before it ends abruptly."""
    for folder in list(_open_folders):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _hidden_folder(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent / f"{_PREFIX}{os.urandom(8).hex()}{_SUFFIX}"
    _open_folders.add(folder)
    try:
        folder.mkdir(mode=_HIDDEN_MODE)
        with FileLock(folder / _LOCK):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _open_folders.discard(folder)


def _is_empty(hidden: Path) -> bool:
    with suppress(OSError):  # Someone may have deleted the output folder.
        return os.listdir(hidden) == [_LOCK]  # noqa: PTH208 (it needs no paths)
    return False


def _is_unlocked(folder: Path) -> bool:
    try:
        with FileLock(folder / _LOCK, blocking=False):
            return True
    except OSError:  # It is locked, or another user's.
        return False
