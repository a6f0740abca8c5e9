"""Compare a folder with its journal, in steps short enough that new files never wait for it."""

import itertools
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from srflow.daemon.events import Event
from srflow.daemon.journal import Stamp
from srflow.daemon.upkeep import forget_absent
from srflow.daemon.watch import Watch, age
from srflow.jobs.finding import is_ignored, is_image_name

logger = logging.getLogger(__name__)

_MOST_SUFFIXES_NAMED = 20
_FILES_PER_STEP = 256
#: FAT and some shares keep times so coarsely that a second change may not show for this long.
_COARSEST_TICK = 2.0


class _Listing(NamedTuple):
    """A folder's subfolders, and its stamp unless that was too new to trust."""

    stamp: Stamp | None
    subfolders: list[str]


class Scanner:
    """Scans one watch.

    Attributes
    ----------
    was_idle : bool
        Whether the latest scan found no change.
    unreadable : set of str
        The folders that the latest scan could not list.
    """

    def __init__(self, watch: Watch) -> None:
        self.was_idle = True
        self.unreadable: set[str] = set()
        self._watch = watch
        self._listings: dict[str, _Listing] = {}
        self._passed_over: set[str] = set()

    def scan(self, *, thorough: bool) -> Iterator[None]:
        """Queue new and changed files, pausing often.

        Unless it is `thorough`, it lists only the folders whose own stamp changed. That finds
        files that were added or renamed, but not one that was rewritten in place.
        """
        before, self._listings = self._listings, {}
        reported, self.unreadable = self.unreadable, set()
        self.was_idle, folders = True, [""]
        while folders:
            folder = folders.pop()
            path = self._watch.route.folder / folder
            try:
                stamp, listing = Stamp.of(path.stat()), before.get(folder)
                if thorough or listing is None or listing.stamp != stamp:
                    listing = _Listing(stamp if abs(age(stamp)) > _COARSEST_TICK else None, [])
                    self.was_idle &= thorough
                    yield from self._list(folder, listing.subfolders)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self.unreadable.add(folder)
                if folder not in reported:
                    self._watch.report(Event("retrying", path, reason=error.strerror))
                continue
            self._listings[folder] = listing
            folders += listing.subfolders
            yield
        if thorough:
            yield from forget_absent(self._watch)

    def _list(self, folder: str, subfolders: list[str]) -> Iterator[None]:
        watch, prefix = self._watch, folder and folder + os.sep
        with os.scandir(watch.route.folder / folder) as found:
            while batch := list(itertools.islice(found, _FILES_PER_STEP)):
                versions = {}
                for each in batch:
                    path = prefix + each.name
                    if each.is_dir(follow_symlinks=False) and watch.enters(path):
                        subfolders.append(path)
                    elif is_image_name(each.name):
                        with suppress(OSError):  # It has left, or is a broken link.
                            versions[path] = (*Stamp.of(each.stat()), watch.settings)
                    elif not is_ignored(each.name) and each.is_file():
                        self._pass_over(each.name)
                known = watch.journal.versions(list(versions))
                for path, version in versions.items():
                    if known.get(path) != version and watch.notice(path):
                        self.was_idle = False
                yield

    def _pass_over(self, name: str) -> None:
        """Say once for each suffix why such files get no output."""
        suffix = PurePath(name).suffix.lower()
        if suffix not in self._passed_over and len(self._passed_over) < _MOST_SUFFIXES_NAMED:
            self._passed_over.add(suffix)
            logger.info("Passing over files such as %r: srflow reads no such format", name)
