"""Attach a few bytes to a file without changing its content.

They go into an extended attribute. Where there are none, they go into a table in the user's state
folder, under a key that is made from the file.
"""

import errno
import logging
import os
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

import platformdirs

from srflow.jobs.stamps import Stamp, short_hash

logger = logging.getLogger(__name__)

_ATTRIBUTE = "user.srflow.origin"
_SCHEMA = "CREATE TABLE IF NOT EXISTS marks (key TEXT PRIMARY KEY, mark BLOB) WITHOUT ROWID"
_KEY_BYTES = 1 << 14


def default_state_folder() -> Path:
    """Return the user's own state folder, which follows ``XDG_STATE_HOME``."""
    return platformdirs.user_state_path("srflow", appauthor=False)


def write_mark(path: Path, mark: bytes, *, name: str) -> None:
    """Mark a file or folder that has its final content, and that will be called `name`."""
    try:
        if not _set_attribute(path, mark):
            _table().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(_table(), isolation_level=None)) as database:
                database.execute("PRAGMA synchronous = OFF")  # A lost mark loses no picture.
                database.execute(_SCHEMA)
                database.execute("REPLACE INTO marks VALUES (?, ?)", (_key(path, name), mark))
    except (OSError, sqlite3.Error) as error:
        logger.warning("A rerun may not know %s, which could not be marked: %s", name, error)


def read_mark(path: Path, *, name: str | None = None) -> bytes | None:
    """Return the mark of a file or folder, if it has one. A staged one needs its final `name`."""
    if sys.platform == "linux":
        try:
            return os.getxattr(path, _ATTRIBUTE)
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                return None
    with suppress(OSError, sqlite3.Error):
        if (table := _table()).exists():
            with closing(sqlite3.connect(table)) as database:
                query = "SELECT mark FROM marks WHERE key = ?"
                for (mark,) in database.execute(query, (_key(path, name or path.name),)):
                    return bytes(mark)
    return None


def _set_attribute(path: Path, mark: bytes) -> bool:
    """Set the attribute, or tell that the file system has none."""
    if sys.platform != "linux":
        return False
    try:
        os.setxattr(path, _ATTRIBUTE, mark)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return False
    return True


def _table() -> Path:
    return default_state_folder() / "marks-1.db"


def _key(path: Path, name: str) -> str:
    """Leave out the folder and the inode, which change when a removable disk comes back."""
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(_KEY_BYTES)
    return short_hash(name, Stamp.of(path.stat())[:2], start)
