"""One attempt at one file: the job runner does the work, and the journal learns how it went."""

import errno
import itertools
import logging
import os
import threading
import time
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from srflow.atomic import Stager, Staging, is_temporary
from srflow.daemon.archive import archive
from srflow.daemon.events import Event, Kind
from srflow.daemon.group import Steps
from srflow.daemon.journal import JournalError, Stamp, State
from srflow.daemon.scheduler import Task, lane_for
from srflow.daemon.upkeep import count_death
from srflow.daemon.watch import age
from srflow.errors import ImageError
from srflow.jobs.finished import is_finished
from srflow.jobs.helper import HelperDiedError
from srflow.jobs.job import Result
from srflow.jobs.offloading import Runner
from srflow.jobs.runner import announce, explain, write_output

logger = logging.getLogger(__name__)

#: The pause after a passing fault doubles from a second to about four minutes.
_MOST_DOUBLINGS = 8
#: A file that fails this soon after it changed is more likely a stalled copy than a bad file.
_STALL_SECONDS = 2.0
_CHECKSUM_BYTES = 1 << 20


class _RequeueError(Exception):
    """The file goes back into the queue, through no fault of its own."""


class Attempt:
    """Takes a running task to its next state."""

    def __init__(
        self, task: Task, runner: Runner, stager: Stager, stopping: threading.Event
    ) -> None:
        self._task, self._runner, self._stager, self._stopping = task, runner, stager, stopping
        self._watch, self._job, self._entry = task.watch, task.job, task.entry

    def steps(self) -> Steps:
        """Do the file. Only a fault of the journal is raised."""
        try:
            yield from self._do()
        except _RequeueError:
            self._record(State.WAITING, due=time.monotonic())
        except HelperDiedError:
            logger.warning("A helper process died while it had %r", str(self._job.source))
            count_death(self._watch, self._entry)
            self._task.is_requeued = True
        except JournalError:
            raise
        except Exception as error:
            logger.debug("%s failed", self._job.source, exc_info=True)
            self._fail(error)
        if self._has_changed():  # Events are ignored while a file runs.
            self._watch.notice(self._entry.path)
            self._task.is_requeued = True

    def _do(self) -> Steps:
        if self._job.source.is_dir():
            raise ImageError("nothing tells when a Zarr store is whole; use `srflow upscale` on it")
        if self._entry.stamp.size == 0:
            self._put_off("waiting", "the file is empty", due=None)
        elif self._entry.checksum is not None and self._entry.checksum == self._checksum():
            self._finish()  # Only its owner or mode changed, or it is yet to be archived.
            if self._watch.own_output(self._job.target):
                self._archive()
        elif self._is_done_by_others():
            self._finish(checksum=self._checksum(), output=None)
            self._report("skipped", result=Result(self._job.source, self._job.target, "skipped"))
        else:
            yield from self._upscale()
            yield []  # A slow archive must not keep the rest of the group from being recorded.
            self._archive()

    def _upscale(self) -> Steps:
        self._entry = self._entry._replace(checksum=None)
        job = replace(self._job, overwrite=self._may_overwrite())
        with self._stager.staged(job.target) as stage:
            result = self._runner.run(partial(write_output, stage.path), job, self._progress)
            yield stage.contents()
            yield from self._commit(stage, overwrite=job.overwrite)
        announce(job)
        self._report("done", result=result)

    def _progress(self, done: int, total: int) -> None:
        self._check_not_stopping()
        self._task.share_done = done / total
        if lane_for(total) != self._entry.lane:
            self._entry = self._entry._replace(lane=lane_for(total))
            raise _RequeueError
        if 0 < done < total:
            self._check_unchanged()

    def _commit(self, stage: Staging, *, overwrite: bool) -> Steps:
        """Record the intent before the rename, and its outcome while the staging folder stands."""
        watch, checksum = self._watch, self._checksum()
        self._check_unchanged()
        replaces = self._may_overwrite()
        name, temporary = watch.output_key(stage.target), watch.output_key(stage.path)
        output = watch.journal.add_output(name, Stamp.of(stage.path.stat()), self._entry.path)
        intent = self._entry._replace(
            state=State.RENAMING, checksum=checksum, output=output, stage=temporary
        )
        watch.journal.put(intent)
        try:
            yield [watch.journal.log]
            stage.commit(overwrite=overwrite)
            yield [stage.target.parent]
        except OSError:
            watch.journal.put(self._entry)
            raise
        self._finish(checksum=checksum, output=output)
        if replaces or self._task.entry.output:
            watch.journal.forget_outputs(name, but=output)

    def _may_overwrite(self) -> bool:
        """Tell whether the target is there and may be replaced, or raise if it is in the way."""
        watch, target = self._watch, self._job.target
        if not os.path.lexists(target):
            return False
        if own := watch.own_output(target):
            if own.source == self._entry.path:
                return True
            obstacle = f"is the output of {own.source}; rename one of the inputs"
        elif target.is_relative_to(watch.route.folder) and watch.accepts(
            str(target.relative_to(watch.route.folder))
        ):
            obstacle = "is an input too; rename one of them"
        elif watch.config.overwrite:
            return True
        else:
            obstacle = "is not as this watch wrote it; remove it or pass --overwrite"
        raise FileExistsError(errno.EEXIST, f"its output {target} {obstacle}")

    def _is_done_by_others(self) -> bool:
        """Tell whether, say, `srflow upscale` made the output since the input arrived."""
        target = self._job.target
        if self._watch.config.overwrite or not target.exists() or self._watch.own_output(target):
            return False
        return Stamp.of(target.stat()).mtime >= self._entry.stamp.ctime and is_finished(self._job)

    def _archive(self) -> None:
        if self._watch.route.archive is None:
            return
        self._check_unchanged()
        folder = (self._watch.route.archive / self._entry.path).parent
        moved = archive(self._job.source, folder)
        self._record(State.GONE, checksum=None)
        self._watch.report(Event("archived", self._job.source, moved))

    def _checksum(self) -> int:
        checksum = 0
        with self._job.source.open("rb", buffering=0) as file:
            while block := file.read(min(_CHECKSUM_BYTES, self._entry.stamp.size)):
                self._check_not_stopping()
                checksum = zlib.crc32(block, checksum)
        return checksum

    def _check_not_stopping(self) -> None:
        if self._stopping.is_set():
            raise _RequeueError

    def _has_changed(self) -> bool:
        return self._watch.stamp(self._entry.path) != self._entry.stamp

    def _check_unchanged(self) -> None:
        if self._has_changed():
            raise _RequeueError

    def _fail(self, error: Exception) -> None:
        entry, now = self._entry, time.monotonic()
        reason = explain(self._job, error).removeprefix(f"{self._job.source}: ")
        if self._has_changed():
            self._record(State.WAITING, due=now)
        elif isinstance(error, OSError | MemoryError):
            back_off = 2 ** min(entry.retries, _MOST_DOUBLINGS)
            due = None if self._watch.config.once else now + back_off
            reason = _without_temporary_names(error) or reason
            self._put_off("retrying", reason, due=due, retries=entry.retries + 1)
        elif not entry.retries and 0 <= age(entry.stamp) < _STALL_SECONDS:
            self._record(State.WAITING, due=now + _STALL_SECONDS - age(entry.stamp), retries=1)
        else:
            self._record(State.FAILED, reason=reason, checksum=None, deaths=0)
            self._report("failed", reason=reason)

    def _put_off(self, kind: Kind, reason: str, **changes: Any) -> None:
        """Leave the file waiting, and say why unless this daemon has just said so."""
        is_news = not self._entry.retries or reason != self._entry.reason
        self._record(State.WAITING, reason=reason, deaths=0, **changes)
        if is_news:
            self._report(kind, reason=reason)

    def _finish(self, **changes: Any) -> None:
        self._record(State.DONE, reason=None, deaths=0, **changes)

    def _record(self, state: State, **changes: Any) -> None:
        self._entry = self._entry._replace(state=state, **changes)
        self._watch.journal.put(self._entry)
        self._task.is_requeued = state is State.WAITING

    def _report(self, kind: Kind, **details: Any) -> None:
        self._watch.report(Event(kind, self._job.source, self._job.target, **details))


def _without_temporary_names(error: Exception) -> str | None:
    """Word a system's error so that the same fault always reads the same."""
    if not isinstance(error, OSError) or not error.strerror:
        return None
    if error.filename is None:
        return error.strerror
    parts = Path(os.fsdecode(error.filename)).parts
    return f"{error.strerror}: {Path(*itertools.takewhile(lambda p: not is_temporary(p), parts))}"
