"""A process that runs jobs. Their progress and log records come back through a pipe."""

import logging
import multiprocessing
import os
import pickle
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from srflow.atomic import abandon_all
from srflow.engine.upscaler import warm_up
from srflow.errors import SrflowError
from srflow.jobs.job import CancelledError, Job, Result
from srflow.jobs.streaming import Progress
from srflow.options import Options

#: `run_job`, or another function like it that can be pickled.
Work = Callable[[Job, Progress], Result]

#: Each report waits for the parent's interpreter, so a quick job makes none.
_PROGRESS_SECONDS = 0.05


class HelperDiedError(SrflowError):
    """The process died in the middle of a job, and has left whatever it had written."""


class Helper:
    """The parent's end. Starting takes a second, which `is_ready` does not wait for."""

    def __init__(self, options: Options) -> None:
        context = multiprocessing.get_context("spawn")  # A fork of libvips hangs.
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, options))
        with far_end:
            self._process.start()
        self._has_started = False

    def is_ready(self) -> bool:
        """Tell whether it can take a job."""
        with suppress(EOFError, OSError):  # It died while starting.
            self._has_started = self._has_started or (self._pipe.poll() and self._pipe.recv())
        return self._has_started

    def run(self, work: Work, job: Job, progress: Progress) -> Result:
        """Return ``work(job, progress)``. An error in `progress` stops it, and is then raised."""
        veto: Exception | None = None
        message = self._exchange((work, job))
        while not isinstance(message, Result | Exception):
            try:
                if isinstance(message, logging.LogRecord):
                    logging.getLogger(message.name).handle(message)
                else:
                    progress(*message)
            except Exception as error:
                veto = error
            message = self._exchange(veto is None)
        if isinstance(message, Exception):
            raise veto or message
        return message

    def close(self) -> None:
        """End the process, between jobs."""
        self._process.kill()
        self._process.join()
        self._process.close()
        self._pipe.close()

    def _exchange(self, message: object) -> Any:
        try:
            self._pipe.send(message)
            return self._pipe.recv()
        except (EOFError, OSError) as error:
            raise HelperDiedError("the process that worked on it died") from error


class _Parent:
    """The helper's end. Each message is a job's progress, a log record, or a job's outcome."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._last_heard = pipe, 0.0

    def exchange(self, message: object) -> Any:
        try:
            self._pipe.send(message)
            answer = self._pipe.recv()
        except (EOFError, OSError):
            abandon_all()
            os._exit(1)
        self._last_heard = time.monotonic()
        return answer

    def progress(self, done: int, total: int) -> None:
        is_due = time.monotonic() > self._last_heard + _PROGRESS_SECONDS
        if is_due and not self.exchange((done, total)):
            raise CancelledError


def _serve(pipe: Connection, options: Options) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # They reach the parent too, which decides.
        signal.signal(number, signal.SIG_IGN)
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logging.captureWarnings(True)
    logging.getLogger().addHandler(QueueHandler(records))
    warm_up(options)
    parent = _Parent(pipe)
    outcome: object = True
    while True:
        work, job = parent.exchange(outcome)
        try:
            outcome = work(job, parent.progress)
        except Exception as error:
            outcome = _sendable(error)
        while not records.empty():
            parent.exchange(records.get())


def _sendable(error: Exception) -> object:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:  # A plugin's or a library's error need not survive pickling.
        return SrflowError(f"{type(error).__name__}: {error}")
