"""One watched folder: which of its files are inputs, and when each of them is due."""

import logging
import math
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

from srflow.daemon.config import Config, Route
from srflow.daemon.events import Report
from srflow.daemon.journal import Entry, Journal, Output, State
from srflow.jobs.finding import Kind, images_of, kind_of, kind_of_name
from srflow.jobs.job import Job
from srflow.jobs.naming import default_target, mirrored_target
from srflow.jobs.origin import came_from
from srflow.jobs.settings import describe_settings
from srflow.jobs.size_classes import first_size_class
from srflow.jobs.stamps import InputFiles, Stamp

logger = logging.getLogger(__name__)

STILL_OPEN = "still open for writing"

#: How long a file must stay unchanged. Events report every write; a scan sees only the stamp.
SETTLE_AFTER_EVENT, SETTLE_AFTER_SCAN = 0.25, 1.0
#: The same for a file that events show to be open. The system itself is asked after that, but it
#: may not tell of another user's process.
_SETTLE_WHILE_OPEN = 60.0
_MOST_KINDS_LOGGED = 20


class Watch:
    """A folder and its journal. Paths given as `str` are relative to the folder.

    Attributes
    ----------
    open_files : set of str
        The files that were written to and not closed since, as far as events tell.
    ignored : set of str
        The running files that an event or a scan has named meanwhile.
    departures : dict
        When each file or folder was last seen to leave, in nanoseconds since 1970. The entry for
        ``""`` is the time since which events have come without a gap.
    """

    def __init__(self, route: Route, config: Config, journal: Journal, report: Report) -> None:
        self.route, self.config, self.journal, self.report = route, config, journal, report
        self.settings = journal.settings_id(describe_settings(config.options, config.file_options))
        self.open_files: set[str] = set()
        self.ignored: set[str] = set()
        self.departures: dict[str, float] = {"": math.inf}
        self._holds_outputs = route.folder.is_relative_to(route.output)
        self._output_prefix = str(route.output).rstrip(os.sep) + os.sep
        self._logged: set[tuple[Kind, str]] = set()

    def job(self, path: str) -> Job:
        """Plan the job for an input."""
        root, options, file_options = (
            self.route.folder,
            self.config.options,
            self.config.file_options,
        )
        input_path = root / path
        if self.route.output == root:
            target = default_target(input_path, options, file_options)
        else:
            target = mirrored_target(self.route.output / path, file_options)
        return Job(input_path, target, options, file_options, root=root)

    def enters(self, folder: str) -> bool:
        """Tell by its name, and those of its parents, whether a subfolder can hold inputs."""
        while folder:
            parent, _, name = folder.rpartition(os.sep)
            is_plain = kind_of_name(name, is_folder=True) is Kind.FOLDER
            if not is_plain or folder in self.route.excluded:
                return False
            folder = parent
        return True

    def kind(self, path: str) -> Kind:
        """Tell what something in the folder is."""
        kind = kind_of(whole := self.route.folder / path)
        is_output = kind in (Kind.IMAGE, Kind.FOLDER) and came_from(whole, self.route.folder)
        return Kind.OUTPUT if is_output else kind

    def is_input(self, target: Path) -> bool:
        """Tell whether a file that has an output's name is one that this watch takes."""
        if not target.is_relative_to(self.route.folder):
            return False
        path = str(target.relative_to(self.route.folder))
        return self.enters(path.rpartition(os.sep)[0]) and self.kind(path) is Kind.IMAGE

    def files(self, path: str, known: Stamp | None = None) -> InputFiles | None:
        """List a file and its sidecars, unless it is missing or no ordinary file.

        The search for sidecars is slow, so it is left out if the file alone has a `known` stamp.
        """
        with suppress(OSError):
            status = (whole := self.route.folder / path).stat()
            if stat.S_ISREG(status.st_mode):
                return InputFiles(whole, has_sidecars=Stamp.of(status) != known)
        return None

    def stamp(self, path: str, files: InputFiles | None = None) -> Stamp | None:
        """Stamp a file with its sidecars, unless it is missing. Its `files` spare the search."""
        files = files or self.files(path)
        with suppress(OSError):
            return files.stamp() if files else Stamp.of((self.route.folder / path).lstat())
        return None

    def has_stayed(self, path: str, *, since: int) -> bool:
        """Tell whether events show that a name has been in the folder at all times since then."""
        above = (str(folder) for folder in Path(path).parents[:-1])
        return all(self.departures.get(each, 0) < since for each in ("", path, *above))

    def own_output(self, target: Path) -> Output | None:
        """Return the journal's claim on the file at `target`, if the daemon wrote that file."""
        try:
            stamp = Stamp.of(target.lstat())
        except OSError:
            return None
        return self.journal.output(self.output_key(target), stamp)

    def has_output(self, entry: Entry) -> bool:
        """Tell whether the output that was written for an entry is there as it was written."""
        name = self.journal.output_name(entry.output)
        claim = self.own_output(self.route.output / name) if name else None
        return claim is not None and claim.id == entry.output

    def output_key(self, target: Path) -> str:
        """Return an output's name in the journal."""
        return str(target).removeprefix(self._output_prefix)

    def notice(self, path: str, *, by_event: bool = False) -> bool:
        """Look at a file that may have changed. If that queues an image, return True."""
        paths, folder = [path], self.route.folder
        if kind_of_name(path.rpartition(os.sep)[2]) is Kind.SIDECAR:
            images = [str(image.relative_to(folder)) for image in images_of(folder / path)]
            if images or by_event:  # Its image may be about to follow.
                self.journal.forget(path)
                self.departures.pop(path, None)
                paths = images
        return sum(self._notice(each, by_event) for each in paths) > 0

    def is_current(self, entry: Entry | None, stamp: Stamp | None) -> bool:
        """Tell whether an entry is about this version of its file, and today's settings."""
        if entry is None or entry.state is State.GONE:
            return False
        return (entry.stamp, entry.settings) == (stamp, self.settings)

    def _notice(self, path: str, by_event: bool) -> bool:
        with self.journal.lock:
            entry, stamp = self.journal.get(path), self.stamp(path)
            if entry and entry.state in (State.RUNNING, State.RENAMING):
                self.ignored.add(path)  # Its worker looks again at the end.
                return False
            if stamp is None:
                self._notice_absence(path, entry, by_event)
            elif not self.is_current(entry, stamp):
                return self._notice_change(self._renewed(entry, path, stamp), by_event)
            elif by_event and entry and entry.state is State.WAITING and not entry.retries:
                self.journal.put(self._settling(entry, by_event))  # The event may be its close.
        return False

    def _notice_change(self, entry: Entry, by_event: bool) -> bool:
        whole, kind = self.route.folder / entry.path, self.kind(entry.path)
        above = whole.parents[: entry.path.count(os.sep)] if by_event else ()
        is_tile = any(came_from(folder, self.route.folder) for folder in above)
        if kind is Kind.FOLDER or is_tile or (self._holds_outputs and self.own_output(whole)):
            self.journal.forget(entry.path)
        elif kind is not Kind.IMAGE:
            self.journal.put(
                Entry(entry.path, entry.stamp, self.settings, State.PASSED, kind.value)
            )
            self._log_passed(whole, kind)
        else:
            self.journal.put(self._settling(entry, by_event))
            return True
        return False

    def _log_passed(self, path: Path, kind: Kind) -> None:
        """Say once for each reason and suffix why such files get no output."""
        key = kind, path.suffix.lower()
        if key not in self._logged and len(self._logged) < _MOST_KINDS_LOGGED:
            self._logged.add(key)
            logger.info("Passing over files such as %r: %s", path.name, kind)

    def _renewed(self, entry: Entry | None, path: str, stamp: Stamp) -> Entry:
        """Start a file's entry again. The digest stays if the content may still be the same."""
        fresh = Entry(path, stamp, self.settings, size_class=first_size_class(stamp.size))
        if entry is None:
            return fresh
        # A journal of version 1 left the sidecars out of the stamp.
        is_untouched = entry.stamp.ctime <= stamp.ctime < entry.updated * 1e9
        may_be_same = entry.settings == self.settings and (
            entry.stamp.looks_like(stamp) or is_untouched
        )
        return fresh._replace(output=entry.output, digest=entry.digest if may_be_same else None)

    def _settling(self, entry: Entry, by_event: bool) -> Entry:
        if entry.path in self.open_files:
            delay = max(self.config.settle or 0, _SETTLE_WHILE_OPEN)
            return entry._replace(due=time.monotonic() + delay, reason=STILL_OPEN)
        if self.config.settle is not None:
            delay = self.config.settle
        elif by_event or entry.stamp.age > SETTLE_AFTER_SCAN:
            delay = SETTLE_AFTER_EVENT
        else:
            delay = SETTLE_AFTER_SCAN
        return entry._replace(due=time.monotonic() + delay, reason=None)

    def _notice_absence(self, path: str, entry: Entry | None, by_event: bool) -> None:
        self.open_files.discard(path)
        is_certain = by_event and self.route.folder.is_dir()  # Its share may only be unmounted.
        if entry and entry.state is not State.GONE:
            if is_certain and (entry.output or entry.digest):
                self.journal.put_gone(entry)
            elif entry.digest:
                self.journal.put(entry._replace(state=State.DONE, reason=None, due=None))
            else:
                self.journal.forget(path)
        if is_certain and (entry or not os.path.lexists(self.job(path).target)):
            self.departures.pop(path, None)  # The journal knows all that matters of it now.
