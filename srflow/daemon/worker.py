"""One thread's work: take the files of a lane, and finish quick ones in groups."""

import threading
import time
from contextlib import closing

from srflow.atomic import Stager
from srflow.daemon.attempt import Attempt
from srflow.daemon.group import Group, Steps
from srflow.daemon.scheduler import Scheduler, Task
from srflow.jobs.offloading import Runner
from srflow.methods.registry import plugins

#: A group takes no more files once it is this large or this old.
_GROUP_FILES, _GROUP_SECONDS = 16, 0.05
#: After a pause this long, a helper process gives its memory back.
_END_OF_BURST = 2.0


class Worker:
    """Attempts the files of one lane until `stopping` is set."""

    def __init__(
        self, scheduler: Scheduler, lane: int, stopping: threading.Event, *, offloads: bool
    ) -> None:
        self._scheduler, self._lane, self._stopping = scheduler, lane, stopping
        self._runner, self._stager = Runner(offloads=offloads), Stager()
        # A kill during one file's slow hook would lose the calls for the rest of its group.
        self._group_files = 1 if plugins().hook.srflow_file_done.get_hookimpls() else _GROUP_FILES

    def run(self) -> None:
        """Work. Only a fault of the journal is raised."""
        try:
            while not self._stopping.is_set():
                patience = _END_OF_BURST if self._runner.is_in_burst else None
                if task := self._scheduler.take(self._lane, patience):
                    self._run_group(task)
                else:
                    self._runner.rest()
        finally:
            self._runner.rest()

    def _run_group(self, task: Task | None) -> None:
        deadline = time.monotonic() + _GROUP_SECONDS
        with closing(Group()) as group:
            while task:
                group.add(self._attempt(task))
                has_room = len(group) < self._group_files and time.monotonic() < deadline
                task = self._scheduler.take_another(self._lane) if has_room else None
            group.finish()

    def _attempt(self, task: Task) -> Steps:
        try:
            yield from Attempt(task, self._runner, self._stager, self._stopping).steps()
        finally:
            self._scheduler.release(task)
