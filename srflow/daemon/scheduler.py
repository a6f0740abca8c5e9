"""Decide which file runs next, and with how many threads."""

import bisect
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from srflow.daemon.journal import Entry, State
from srflow.daemon.upkeep import DEATHS_UNTIL_ALONE
from srflow.daemon.watch import Watch
from srflow.jobs.job import Job
from srflow.jobs.offloading import MOST_AT_ONCE

#: Files queue in lanes by their output's pixels, so that none waits for a far larger one. The
#: first lane runs files side by side, and each of the others one file on all cores.
_LANE_LIMITS = (100_000_000, 500_000_000)
_LANES = range(len(_LANE_LIMITS) + 1)
#: Finished outputs are not held back for a file larger than this.
_QUICK_FILE_BYTES = 256 << 10
_SECONDS_BEHIND_NAMESAKE = 0.1
_LONGEST_WAIT = 3600.0


def lane_for(pixels: int) -> int:
    """Return the lane for an output of so many pixels."""
    return bisect.bisect(_LANE_LIMITS, pixels)


@dataclass
class Task:
    """A file that is running. Its worker keeps the last two fields up to date."""

    watch: Watch
    entry: Entry
    job: Job
    share_done: float = 0.0
    is_requeued: bool = False


class Scheduler:
    """Hands the due files of all watches to the workers' threads, oldest first."""

    def __init__(self, watches: Sequence[Watch], threads: int, stopping: threading.Event) -> None:
        self._watches, self._stopping = watches, stopping
        self._small_slots = min(threads, MOST_AT_ONCE)
        self._threads_per_slot = threads // self._small_slots
        self._changed = threading.Condition()
        self._running: dict[Path, Task] = {}
        self._is_reserved = False

    def slots(self) -> list[int]:
        """List the lane of each worker."""
        return [0] * self._small_slots + list(_LANES[1:])

    def running(self) -> list[Task]:
        """List the running tasks, oldest first."""
        with self._changed:
            return list(self._running.values())

    def is_idle(self) -> bool:
        """Tell whether no file is running or will become due."""
        with self._changed:
            return not self._running and not any(map(self._earliest, _LANES))

    def wake(self) -> None:
        """Make the workers look at the queue, or see that the daemon is stopping."""
        with self._changed:
            self._changed.notify_all()

    def take(self, lane: int, patience: float | None) -> Task | None:
        """Wait for a file in a lane and mark it as running, unless patience or the daemon ends."""
        deadline = time.monotonic() + (patience or _LONGEST_WAIT)
        with self._changed:
            while not self._stopping.is_set() and (now := time.monotonic()) < deadline:
                head = None if self._is_reserved else self._earliest(lane)
                if head is None or head[0] > now:
                    self._changed.wait((min(head[0], deadline) if head else deadline) - now)
                elif task := self._start(*head[1:]):
                    return task
        return None

    def take_another(self, lane: int) -> Task | None:
        """Mark a file as running if one is due that need not wait for others to end."""
        with self._changed:
            head = None if self._is_reserved or self._stopping.is_set() else self._earliest(lane)
            if head is None or head[0] > time.monotonic():
                return None
            _, watch, entry = head
            may_join = entry.deaths < DEATHS_UNTIL_ALONE and entry.stamp.size < _QUICK_FILE_BYTES
            return self._claim(watch, entry) if may_join else None

    def release(self, task: Task) -> None:
        """Note that a task has ended. Its worker is about to look at its own lane."""
        with self._changed:
            del self._running[task.job.target]
            if task.is_requeued or self._is_reserved:
                self._changed.notify_all()
            if task.entry.deaths >= DEATHS_UNTIL_ALONE:
                self._is_reserved = False

    def _earliest(self, lane: int) -> tuple[float, Watch, Entry] | None:
        heads = ((watch, watch.journal.earliest(lane)) for watch in self._watches)
        due = ((entry.due or 0, watch, entry) for watch, entry in heads if entry)
        return min(due, key=lambda head: head[0], default=None)

    def _start(self, watch: Watch, entry: Entry) -> Task | None:
        if entry.deaths < DEATHS_UNTIL_ALONE:
            return self._claim(watch, entry)
        self._is_reserved = True
        self._changed.wait_for(lambda: not self._running)
        task = self._claim(watch, entry)
        self._is_reserved = task is not None
        self._changed.notify_all()
        return task

    def _claim(self, watch: Watch, entry: Entry) -> Task | None:
        job = watch.job(entry.path)
        if job.target in self._running:  # As a.jpg and a.png, when both become a.tif.
            watch.journal.swap(entry, State.WAITING, time.monotonic() + _SECONDS_BEHIND_NAMESAKE)
            return None
        if not watch.is_current(entry, watch.stamp(entry.path)):  # It had not settled after all.
            watch.notice(entry.path)
            return None
        if not watch.journal.swap(entry, State.RUNNING, None):
            return None
        if entry.lane == 0 and (self._running or self._has_backlog()):
            job = replace(job, options=replace(job.options, threads=self._threads_per_slot))
        task = Task(watch, entry._replace(state=State.RUNNING, due=None), job)
        self._running[job.target] = task
        return task

    def _has_backlog(self) -> bool:
        head = self._earliest(0)
        return head is not None and head[0] <= time.monotonic()
