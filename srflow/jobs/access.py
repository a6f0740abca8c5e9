"""Keep a file that is made from another from being read by anyone who could not read that."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path


def restrict(path: Path, model: os.stat_result) -> None:
    """Take from a new file or folder the permissions that `model` does not give."""
    if sys.platform == "win32" or model.st_mode & 0o044 == 0o044:
        return
    # Only root may give a file away, and only a group's members may give it that group.
    for owner, group in ((-1, model.st_gid), (model.st_uid, -1)):
        with suppress(OSError):
            os.chown(path, owner, group)
    status = path.stat()
    allowed = _permitted_bits(model, status.st_gid)
    with suppress(PermissionError):  # On FAT and on SMB shares, the mount sets all modes.
        path.chmod(stat.S_IMODE(status.st_mode) & allowed)


def _permitted_bits(model: os.stat_result, group: int) -> int:
    """Give the widest mode for a file of some group that lets in only the readers of `model`."""
    others_read = model.st_mode & stat.S_IROTH
    group_reads = model.st_mode & stat.S_IRGRP and (others_read or group == model.st_gid)
    return ~((0 if group_reads else stat.S_IRWXG) | (0 if others_read else stat.S_IRWXO)) & 0o7777
