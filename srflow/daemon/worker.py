"""One thread's work: take the files of a size class, and finish quick ones in groups."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

from srflow.common.atomic import Stager
from srflow.daemon.attempt import Attempt
from srflow.daemon.group import commit_together
from srflow.daemon.scheduler import Scheduler, Task
from srflow.jobs.pool import Pool
from srflow.jobs.size_classes import QUICK, SIZE_CLASSES
from srflow.methods.registry import plugins

#: A group takes no more files once it is this large or this old.
_GROUP_FILES, _GROUP_SECONDS = 16, 0.15


def plan_workers(scheduler: Scheduler, pool: Pool, stopping: threading.Event) -> Iterator["Worker"]:
    """Yield the workers of all size classes."""
    # A kill during one file's slow hook would lose the calls for the rest of its group.
    has_hook = bool(plugins().hook.srflow_file_done.get_hookimpls())
    for size_class in SIZE_CLASSES:
        width, groups = scheduler.widths[size_class], size_class == QUICK and not has_hook
        turns = threading.Semaphore(width)
        # While one worker's group waits for the disk, a second worker keeps its helper busy.
        for _ in range(2 * width if groups else width):
            yield Worker(scheduler, pool, size_class, turns, stopping, groups=groups)


class Worker:
    """Attempts the files of one size class until `stopping` is set.

    It holds one of the `turns` while it takes and writes files, but not while it commits them.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        pool: Pool,
        size_class: int,
        turns: threading.Semaphore,
        stopping: threading.Event,
        *,
        groups: bool,
    ) -> None:
        self._scheduler, self._pool, self._size_class = scheduler, pool, size_class
        self._turns, self._stopping = turns, stopping
        self._group_files = _GROUP_FILES if groups else 1
        self._stager = Stager()

    def run(self) -> None:
        """Work. Only a fault of the journal is raised."""
        with closing(self._stager):
            while not self._stopping.is_set():
                with ExitStack() as ending:
                    with self._turns:
                        written = self._write_group(ending)
                    commit_together(written)

    def _write_group(self, ending: ExitStack) -> list[Attempt]:
        """Wait for a file, and write it and those that are due. `ending` closes the attempts."""
        task, written = self._wait_for_task(), []
        deadline = time.monotonic() + _GROUP_SECONDS
        while task:
            attempt = Attempt(task, self._pool, self._stager, self._stopping)
            ending.callback(self._scheduler.release, task)
            ending.callback(attempt.close)
            try:
                if attempt.write():
                    written.append(attempt)
            except Exception as error:
                attempt.fail(error)
            has_room = len(written) < self._group_files and time.monotonic() < deadline
            task = self._scheduler.take_if_due(self._size_class) if written and has_room else None
        self._stager.keeps_folder = self._scheduler.has_backlog(self._size_class)
        return written

    def _wait_for_task(self) -> Task | None:
        if task := self._scheduler.take_if_due(self._size_class):
            return task
        self._stager.close()
        return self._scheduler.take(self._size_class)
