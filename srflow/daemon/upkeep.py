"""Keep a journal true across deaths of the process, and small across the years."""

import os
import time
from collections.abc import Iterator

from srflow.atomic import remove_stale
from srflow.daemon.events import Event
from srflow.daemon.journal import Entry, Journal, State
from srflow.daemon.watch import SETTLE_AFTER_EVENT, Watch

#: A file that was running at this many deaths of the process runs alone, to see if it is the cause.
DEATHS_UNTIL_ALONE = 2
_DEATHS_UNTIL_SET_ASIDE = DEATHS_UNTIL_ALONE + 2

_HISTORY_SECONDS = 30 * 24 * 3600
_PAGE = 256


def recover(watch: Watch) -> None:
    """Take up what the last daemon left, however it ended."""
    journal, route, config = watch.journal, watch.route, watch.config
    for entry in journal.in_state(State.RENAMING):
        # With its checksum, it waits only to be archived.
        checksum = entry.checksum if _was_renamed(watch, entry) else None
        journal.put(entry._replace(state=State.WAITING, due=0, stage=None, checksum=checksum))
    for folder in filter(None, (route.output, route.archive)):
        remove_stale(folder, recursive=True)

    due = time.monotonic() + (SETTLE_AFTER_EVENT if config.settle is None else config.settle)
    journal.requeue(State.WAITING, due)  # Their times are by the clock of another process.
    if config.overwrite:
        journal.forget_skipped()
    if route.archive:  # Their checksums keep them from being upscaled again.
        journal.requeue(State.DONE, due)
    if config.retry_failed:
        journal.requeue(State.FAILED, due)
    for entry in journal.in_state(State.RUNNING):
        count_death(watch, entry)


def count_death(watch: Watch, entry: Entry) -> None:
    """Requeue a file that was running when its process died, unless that keeps happening."""
    deaths = entry.deaths + 1
    if deaths < _DEATHS_UNTIL_SET_ASIDE:
        watch.journal.put(entry._replace(state=State.WAITING, due=0, deaths=deaths))
        return
    reason = f"set aside: srflow died {deaths} times while working on it, also when run alone"
    watch.journal.put(entry._replace(state=State.FAILED, reason=reason, checksum=None))
    watch.report(Event("failed", watch.route.folder / entry.path, reason=reason))


def forget_absent(watch: Watch) -> Iterator[None]:
    """Forget the failed and empty files that have left without an event, pausing often."""
    for state in (State.FAILED, State.WAITING):
        for entry in _in_pages(watch.journal, state):
            if entry.due is None:
                watch.notice(entry.path)
            yield


def prune(watch: Watch) -> Iterator[None]:
    """Forget the files whose input left long ago and whose output has left too, pausing often."""
    journal = watch.journal
    for entry in _in_pages(journal, State.GONE):
        target = watch.job(entry.path).target
        if entry.updated < time.time() - _HISTORY_SECONDS and not os.path.lexists(target):
            with journal.lock:
                if journal.get(entry.path) == entry:
                    journal.forget(entry.path)
                    journal.forget_outputs(watch.output_key(target))
        yield


def _in_pages(journal: Journal, state: State) -> Iterator[Entry]:
    after = ""
    while page := journal.in_state(state, after=after, limit=_PAGE):
        yield from page
        after = page[-1].path


def _was_renamed(watch: Watch, entry: Entry) -> bool:
    """Judge by the staging folder, since a later step may have taken the output away."""
    assert entry.stage is not None
    staged = watch.route.output / entry.stage
    if staged.parent.is_dir():
        return not staged.exists()
    own = watch.own_output(watch.job(entry.path).target)
    return own is not None and own.id == entry.output
