"""Move a worker's jobs into a process of their own during a burst of small files.

Such files spend most of their time in Python, so threads would only queue for its lock. The journal
stays in the daemon: the job's callbacks are relayed through a pipe.
"""

import multiprocessing
import os
import pickle
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from srflow.api import upscale_pixels
from srflow.errors import SrflowError
from srflow.jobs.job import CancelledError, Job, Result
from srflow.jobs.runner import run_job
from srflow.jobs.streaming import Progress
from srflow.options import Options
from srflow.raster import describe_array

#: A burst is this many jobs in a row that are this quick, and ends with a pause this long.
_BURST_JOBS, _QUICK_SECONDS, _PAUSE_SECONDS = 30, 0.1, 2.0

AroundCommit = Callable[[Path], AbstractContextManager[object]]


class HelperDiedError(Exception):
    """The process died in the middle of a job, and has left whatever it had written."""


class Runner:
    """Runs the jobs of one worker's thread: on that thread or, if it `offloads`, in a helper."""

    def __init__(self, *, offloads: bool) -> None:
        self._offloads = offloads
        self._quick_jobs = 0
        self._helper: _Helper | None = None

    @property
    def patience(self) -> float | None:
        """How long the worker may wait for a job before it must call `rest`."""
        return _PAUSE_SECONDS if self._quick_jobs or self._helper else None

    def run(self, job: Job, progress: Progress, around_commit: AroundCommit) -> Result:
        """Do as `run_job` does with ``fsync=True``. The callbacks run on this thread."""
        if self._helper and self._helper.is_ready():
            try:
                return self._helper.run(job, progress, around_commit)
            except HelperDiedError:
                self.rest()
                raise
        result = run_job(job, progress=progress, around_commit=around_commit, fsync=True)
        self._quick_jobs = self._quick_jobs + 1 if result.seconds < _QUICK_SECONDS else 0
        if self._offloads and self._quick_jobs == _BURST_JOBS and not self._helper:
            with suppress(OSError):  # The system has no room for it, and it is not needed.
                self._helper = _Helper(job.options)
        return result

    def rest(self) -> None:
        """Give the helper's memory back."""
        if self._helper:
            self._helper.close()
        self._quick_jobs, self._helper = 0, None


def warm_up(options: Options) -> None:
    """Load the model and kernels now: no file should wait for that, or be blamed for it."""
    pixels = np.zeros((8, 8, 3), np.uint8)
    raster = describe_array(pixels.shape, pixels.dtype)
    upscale_pixels(raster, pixels, replace(options, width=None, height=None))


class _Helper:
    def __init__(self, options: Options) -> None:
        context = multiprocessing.get_context("spawn")  # A fork of libvips hangs.
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, options))
        with far_end:
            self._process.start()
        self._has_started = False

    def is_ready(self) -> bool:
        with suppress(EOFError, OSError):  # It died while starting.
            self._has_started = self._has_started or (self._pipe.poll() and self._pipe.recv())
        return self._has_started

    def run(self, job: Job, progress: Progress, around_commit: AroundCommit) -> Result:
        veto: Exception | None = None
        with ExitStack() as committing:
            callbacks: dict[str, Callable[..., object]] = {
                "progress": progress,
                "renaming": lambda staged: committing.enter_context(around_commit(staged)),
                "renamed": committing.close,
            }
            message = self._exchange(job)
            while isinstance(message, tuple):
                name, *arguments = message
                try:
                    callbacks[name](*arguments)
                except Exception as error:
                    veto = error
                message = self._exchange(veto is None)
            if not isinstance(message, Result):
                raise veto or message
        return message

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._process.close()
        self._pipe.close()

    def _exchange(self, message: object) -> Any:
        try:
            self._pipe.send(message)
            return self._pipe.recv()
        except (EOFError, OSError) as error:
            raise HelperDiedError from error


def _serve(pipe: Connection, options: Options) -> None:
    """Run jobs in the helper. Each message is a callback's name and arguments, or an outcome."""
    for number in (signal.SIGINT, signal.SIGTERM):  # They reach the daemon too, which decides.
        signal.signal(number, signal.SIG_IGN)

    def exchange(message: object) -> Any:
        try:
            pipe.send(message)
            return pipe.recv()
        except (EOFError, OSError):
            os._exit(1)  # Die with the daemon. The next one needs the staging folder as it is.

    def call(*message: object) -> None:
        if not exchange(message):
            raise CancelledError

    @contextmanager
    def committing(staged: Path) -> Iterator[None]:
        call("renaming", staged)
        yield
        call("renamed")

    warm_up(options)
    outcome: object = True
    while job := exchange(outcome):
        try:
            progress = partial(call, "progress")
            outcome = run_job(job, progress=progress, around_commit=committing, fsync=True)
        except Exception as error:
            outcome = _sendable(error)


def _sendable(error: Exception) -> object:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:  # A plugin's or a library's error need not survive pickling.
        return SrflowError(f"{type(error).__name__}: {error}")
