"""One watched folder: which of its files are inputs, and when each of them is due."""

import os
import stat
import time
from pathlib import Path

from srflow.daemon.config import Config, Route
from srflow.daemon.events import Report
from srflow.daemon.journal import Entry, Journal, Output, Stamp, State
from srflow.jobs.finding import is_ignored, is_image_name, is_store_name
from srflow.jobs.job import Job
from srflow.jobs.naming import default_target, output_name
from srflow.jobs.settings import describe_settings

#: How long a file must stay unchanged. Events report every write; a scan sees only the stamp.
SETTLE_AFTER_EVENT, _SETTLE_AFTER_SCAN = 0.25, 1.0
#: The same for a file that its writer has not closed. Some never do.
_SETTLE_WHILE_OPEN = 60.0


class Watch:
    """A folder and its journal. Paths given as `str` are relative to the folder.

    Attributes
    ----------
    open_files : set of str
        The files that were written to and not closed since, as far as events tell.
    """

    def __init__(self, route: Route, config: Config, journal: Journal, report: Report) -> None:
        self.route, self.config, self.journal, self.report = route, config, journal, report
        self.settings = journal.settings_id(describe_settings(config.options, config.file_options))
        self.open_files: set[str] = set()
        self._holds_outputs = route.folder.is_relative_to(route.output)

    def job(self, path: str) -> Job:
        """Plan the job for an input."""
        source, target = self.route.folder / path, self.route.output / path
        options, file_options = self.config.options, self.config.file_options
        if target == source:
            target = default_target(source, options, file_options)
        else:
            target = target.with_name(output_name(source.name, file_options))
        return Job(source, target, options, file_options)

    def enters(self, path: str) -> bool:
        """Tell whether a subfolder can hold inputs, given that its parent can."""
        name = path.rpartition(os.sep)[2]
        return not (is_ignored(name) or is_store_name(name) or path in self.route.excluded)

    def accepts(self, path: str) -> bool:
        """Tell by its name and its folders whether a file is an input."""
        parent, _, name = path.rpartition(os.sep)
        while parent and self.enters(parent):
            parent = parent.rpartition(os.sep)[0]
        return not parent and is_image_name(name)

    def stamp(self, path: str) -> Stamp | None:
        """Stamp an input, unless it is missing or a thing such as a pipe."""
        try:
            status = (self.route.folder / path).stat()
        except OSError:
            return None
        is_image = stat.S_ISREG(status.st_mode) or is_store_name(path)
        return Stamp.of(status) if is_image else None

    def own_output(self, target: Path) -> Output | None:
        """Return the journal's claim on the file at `target`, if the daemon wrote that file."""
        try:
            stamp = Stamp.of(target.lstat())
        except OSError:
            return None
        return self.journal.output(self.output_key(target), stamp)

    def output_key(self, target: Path) -> str:
        """Return an output's name in the journal."""
        return str(target.relative_to(self.route.output))

    def notice(self, path: str, *, by_event: bool = False) -> bool:
        """Look at a file that may have changed. If it has, queue it and return True."""
        with self.journal.lock:
            entry, stamp = self.journal.get(path), self.stamp(path)
            if entry and entry.state in (State.RUNNING, State.RENAMING):
                return False  # Its worker looks again at the end.
            if stamp is None or (self._holds_outputs and self.own_output(self.route.folder / path)):
                if entry:
                    self._notice_absence(entry, by_event)
            elif not self.is_current(entry, stamp):
                self.journal.put(self._settling(self._renewed(entry, path, stamp), by_event))
                return True
            elif by_event and entry and entry.state is State.WAITING and not entry.retries:
                self.journal.put(self._settling(entry, by_event))  # It may have been closed.
        return False

    def is_current(self, entry: Entry | None, stamp: Stamp | None) -> bool:
        """Tell whether an entry is about this version of its file, and today's settings."""
        if entry is None or entry.state is State.GONE:
            return False
        return (entry.stamp, entry.settings) == (stamp, self.settings)

    def _renewed(self, entry: Entry | None, path: str, stamp: Stamp) -> Entry:
        """Start a file's entry again. The checksum stays if the content may still be the same."""
        fresh = Entry(path, stamp, self.settings, output=entry.output if entry else None)
        if entry and entry.settings == self.settings and entry.stamp.looks_like(stamp):
            return fresh._replace(checksum=entry.checksum)
        return fresh

    def _settling(self, entry: Entry, by_event: bool) -> Entry:
        if entry.path in self.open_files:
            delay = max(self.config.settle or 0, _SETTLE_WHILE_OPEN)
            return entry._replace(due=time.monotonic() + delay, reason="still open for writing")
        if self.config.settle is not None:
            delay = self.config.settle
        elif by_event or age(entry.stamp) > _SETTLE_AFTER_SCAN:
            delay = SETTLE_AFTER_EVENT
        else:
            delay = _SETTLE_AFTER_SCAN
        return entry._replace(due=time.monotonic() + delay, reason=None)

    def _notice_absence(self, entry: Entry, by_event: bool) -> None:
        self.open_files.discard(entry.path)
        if entry.checksum is None and entry.state is not State.GONE:
            self.journal.forget(entry.path)
        elif by_event and self.route.folder.is_dir():
            self.journal.put(entry._replace(state=State.GONE, checksum=None, due=None))
        elif entry.state is not State.GONE:  # Its share may only be unmounted.
            self.journal.put(entry._replace(state=State.DONE, reason=None, due=None))


def age(stamp: Stamp) -> float:
    """Return the seconds since a file last changed."""
    return time.time() - stamp.ctime / 1e9
