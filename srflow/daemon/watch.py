"""One watched folder: which of its files are inputs, and when each of them is due."""

import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from srflow.atomic import remove_stale
from srflow.daemon.config import Config, Route
from srflow.daemon.events import Event, Report
from srflow.daemon.journal import Entry, Journal, Output, Stamp, State
from srflow.jobs.finding import is_ignored, is_image_name
from srflow.jobs.job import Job
from srflow.jobs.naming import default_target, output_name
from srflow.jobs.settings import describe_settings

#: How long a file must stay unchanged. Events report every write; a scan sees only the stamp.
_SETTLE_AFTER_EVENT, _SETTLE_AFTER_SCAN = 0.25, 1.0
#: The same for a file that its writer has not closed. Some never do.
_SETTLE_WHILE_OPEN = 60.0

#: A file that was running at this many deaths of the process runs alone, to see if it is the cause.
DEATHS_UNTIL_ALONE = 2
_DEATHS_UNTIL_SET_ASIDE = DEATHS_UNTIL_ALONE + 2

_HISTORY_SECONDS = 30 * 24 * 3600
_PAGE = 256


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
        self._folder_is_in_output = route.folder.is_relative_to(route.output)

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
        return not (is_ignored(name) or _is_store(name) or path in self.route.excluded)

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
        is_image = stat.S_ISREG(status.st_mode) or _is_store(path)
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

    def notice(self, path: str, *, by_event: bool = False) -> None:
        """Look at a file that may have changed, and queue it if it has."""
        with self.journal.lock:
            entry, stamp = self.journal.get(path), self.stamp(path)
            if entry and entry.state in (State.RUNNING, State.RENAMING):
                return  # Its worker looks again at the end.
            if stamp is None:
                if entry:
                    self._notice_absence(entry, by_event)
            elif self._folder_is_in_output and self.own_output(self.route.folder / path):
                return
            elif not self.is_current(entry, stamp):
                self.journal.put(self._settling(self._renewed(entry, path, stamp), by_event))
            elif by_event and entry and entry.state is State.WAITING and not entry.retries:
                self.journal.put(self._settling(entry, by_event))  # It may have been closed.

    def is_current(self, entry: Entry | None, stamp: Stamp | None) -> bool:
        """Tell whether an entry is about this version of its file, and today's settings."""
        if entry is None or entry.state is State.GONE:
            return False
        return (entry.stamp, entry.settings) == (stamp, self.settings)

    def recover(self) -> None:
        """Take up what the last daemon left, however it ended."""
        journal, now = self.journal, time.monotonic()
        for entry in journal.in_state(State.RENAMING):
            if self._was_renamed(entry):
                journal.put(entry._replace(state=State.DONE, stage=None))
            else:
                journal.put(entry._replace(state=State.WAITING, stage=None, checksum=None))
        remove_stale(self.route.output, recursive=True)
        if self.route.archive:
            remove_stale(self.route.archive, recursive=True)
        journal.requeue(State.WAITING, now + _SETTLE_AFTER_EVENT)
        if self.route.archive:  # Their checksums keep them from being upscaled again.
            journal.requeue(State.DONE, now)
        if self.config.retry_failed:
            journal.requeue(State.FAILED, now)
        for entry in journal.in_state(State.RUNNING):
            self._count_death(entry)

    def tidy(self) -> Iterator[None]:
        """Forget failed and empty files that have left, pausing after each."""
        for state in (State.FAILED, State.WAITING):
            for entry in self._pages(state):
                if entry.due is None:
                    self.notice(entry.path)
                yield

    def prune(self) -> Iterator[None]:
        """Forget the files whose input left long ago and whose output has left too."""
        for entry in self._pages(State.GONE):
            target = self.job(entry.path).target
            if entry.updated < time.time() - _HISTORY_SECONDS and not os.path.lexists(target):
                with self.journal.lock:
                    if self.journal.get(entry.path) == entry:
                        self.journal.forget(entry.path)
                        self.journal.forget_outputs(self.output_key(target))
            yield

    def _pages(self, state: State) -> Iterator[Entry]:
        after = ""
        while page := self.journal.in_state(state, after=after, limit=_PAGE):
            yield from page
            after = page[-1].path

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
            delay = _SETTLE_AFTER_EVENT
        else:
            delay = _SETTLE_AFTER_SCAN
        reason = entry.reason if entry.stamp.size == 0 else None
        return entry._replace(due=time.monotonic() + delay, reason=reason)

    def _notice_absence(self, entry: Entry, by_event: bool) -> None:
        self.open_files.discard(entry.path)
        if entry.checksum is None and entry.state is not State.GONE:
            self.journal.forget(entry.path)
        elif by_event and self.route.folder.is_dir():
            self.journal.put(entry._replace(state=State.GONE, checksum=None, due=None))
        elif entry.state is not State.GONE:  # Its share may only be unmounted.
            self.journal.put(entry._replace(state=State.DONE, reason=None, due=None))

    def _was_renamed(self, entry: Entry) -> bool:
        """Judge by the staging folder, since a later step may have taken the output away."""
        assert entry.stage is not None
        staged = self.route.output / entry.stage
        if staged.parent.is_dir():
            return not staged.exists()
        own = self.own_output(self.job(entry.path).target)
        return own is not None and own.id == entry.output

    def _count_death(self, entry: Entry) -> None:
        deaths = entry.deaths + 1
        if deaths < _DEATHS_UNTIL_SET_ASIDE:
            self.journal.put(entry._replace(state=State.WAITING, due=0, deaths=deaths))
            return
        reason = f"set aside: srflow died {deaths} times while working on it, also when run alone"
        self.journal.put(entry._replace(state=State.FAILED, reason=reason, checksum=None))
        self.report(Event("failed", self.route.folder / entry.path, reason=reason))


def age(stamp: Stamp) -> float:
    """Return the seconds since a file last changed."""
    return time.time() - stamp.ctime / 1e9


def _is_store(name: str) -> bool:
    return name.lower().endswith(".zarr")
