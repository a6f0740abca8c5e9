"""Move a finished input out of the watched folder, without ever replacing a file."""

import errno
import filecmp
import itertools
import os
import shutil
from pathlib import Path

from srflow.atomic import staged, sync
from srflow.formats.sidecars import sidecars
from srflow.formats.table import split_name


def archive(source: Path, folder: Path) -> Path:
    """Move an image and its sidecars into a folder, as ``name (2)`` and so on if need be.

    The sidecars are copied first and removed last, so no interruption parts the image from them.
    """
    companions = sidecars(source)
    stem, _ = split_name(source.name)
    for number in itertools.count(1):
        new_stem = stem if number == 1 else f"{stem} ({number})"
        places = {
            each: folder / each.name.replace(stem, new_stem, 1) for each in (source, *companions)
        }
        if all(itertools.starmap(_is_free_for, places.items())):
            break
    for companion in companions:
        _copy(companion, places[companion])
    _move(source, places[source])
    for companion in companions:
        companion.unlink(missing_ok=True)
    return places[source]


def _is_free_for(source: Path, target: Path) -> bool:
    """Allow the name of an equal file, which a move that was killed halfway leaves."""
    if not os.path.lexists(target):
        return True
    return not target.is_symlink() and filecmp.cmp(source, target, shallow=False)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if not source.is_symlink() and not target.exists():  # A moved link might point nowhere.
        try:
            source.rename(target)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
    _copy(source, target)
    source.unlink()


def _copy(source: Path, target: Path) -> None:
    with staged(target) as stage:
        shutil.copyfile(source, stage.path)
        sync(stage.path)
        shutil.copystat(source, stage.path)
        stage.commit(overwrite=True)
    sync(target.parent)
