"""Ask the system whether some process on this machine has a file open for writing."""

import functools
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

#: Looking through all processes takes milliseconds, so a burst's files share one look.
_LOOKS_PER_SECOND = 5
#: These refuse a lease whenever their server has not granted one, whoever has the file open.
_SHARES = ("nfs", "cifs", "smb", "ceph", "gfs", "9p", "afs", "lustre")


def is_being_written(path: Path) -> bool:
    """Tell whether a file is open for writing, as far as this user may know."""
    if sys.platform == "win32":
        try:
            path.rename(path)  # Windows refuses this while a file is open.
        except PermissionError:
            return os.access(path, os.W_OK)
        return False
    if sys.platform == "linux":
        try:
            _take_lease(path)
            return False
        except BlockingIOError:
            if not _is_on_share(path):
                return True
        except OSError:
            pass  # The file is another user's, or its file system has no leases.
    return os.path.realpath(path) in _written_files(int(time.monotonic() * _LOOKS_PER_SECOND))


if sys.platform == "linux":
    import fcntl

    def _take_lease(path: Path) -> None:
        """Take a read lease for an instant. The kernel refuses it while anyone can write."""
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            # A writer that comes in that instant raises a signal, by default a deadly one.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        finally:
            os.close(descriptor)


def _is_on_share(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    above = [each for each in psutil.disk_partitions(True) if real.is_relative_to(each.mountpoint)]
    mount = max(reversed(above), key=lambda each: len(each.mountpoint), default=None)
    return mount is not None and mount.fstype.startswith(_SHARES)


@functools.lru_cache(maxsize=1)
def _written_files(moment: int) -> set[str]:
    """List what the processes that this user may inspect write to. macOS does not give the mode."""
    written = set()
    own = {os.getpid(), *(child.pid for child in psutil.Process().children())}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            files = process.open_files() if process.pid not in own else []
            written |= {file.path for file in files if getattr(file, "mode", "w") != "r"}
    return written
