"""A process that opens inputs and writes outputs, so that a decoder's crash ends nothing else.

This module starts it, talks to it and ends it; `serving` has what it does. The engine is not
imported here, so that a helper can start while its parent is still loading.
"""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from srflow.common.startup import without_collecting
from srflow.errors import SrflowError
from srflow.options import Options

# A path is rebuilt from one string in half the time that its parts take.
ForkingPickler.register(type(Path()), lambda path: (Path, (str(path),)))


class CrashError(SrflowError):
    """A helper process died, and has left whatever it had written."""


class Ready(NamedTuple):
    """A helper has started, and takes this much memory."""

    idle_bytes: int


class Compiling(NamedTuple):
    """A kernel's compilation has begun, for 1, or ended, for -1."""

    step: int


class Helper:
    """The parent's end. Starting takes a second, which `is_ready` does not wait for.

    Parameters
    ----------
    options : Options
        What it warms up for.
    is_first : bool
        Whether to pass on what it logs while it starts, which every helper says alike.

    Attributes
    ----------
    process : psutil.Process
    idle_bytes : int
        Once it is ready, the memory that it takes without a job.
    compilations : int
        How many kernels it is compiling, which is no fault of the file at hand.
    """

    def __init__(self, options: Options, *, is_first: bool) -> None:
        context = multiprocessing.get_context("spawn")  # A fork of libvips hangs.
        self._pipe, far_end = context.Pipe()
        level = logging.getLogger("srflow").getEffectiveLevel()
        self._child = context.Process(target=_main, args=(far_end, options, level), daemon=True)
        with far_end, _sigint_blocked():
            self._child.start()
        self.process = psutil.Process(self._child.pid)
        self.idle_bytes = self.compilations = 0
        self._is_first = is_first

    def is_ready(self) -> bool:
        """Tell whether it has started, or raise `CrashError` if it has died."""
        if not (self.idle_bytes and self._child.is_alive()):
            self.receive(0)
        return bool(self.idle_bytes)

    def send(self, message: object) -> None:
        """Send a message. If the process is dead, `receive` will tell."""
        with suppress(OSError):
            self._pipe.send(message)

    def receive(self, timeout: float) -> Any:
        """Return the next message, or None if none came or it has been dealt with."""
        try:
            message = self._pipe.recv() if self._pipe.poll(timeout) else None
        except (EOFError, OSError) as error:
            self._child.join()
            code = self._child.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"status {code}"
            raise CrashError(f"the process that worked on it died ({cause})") from error
        if isinstance(message, logging.LogRecord):
            if self.idle_bytes or self._is_first:
                logging.getLogger(message.name).handle(message)
        elif isinstance(message, Ready):
            self.idle_bytes = message.idle_bytes
        elif isinstance(message, Compiling):
            self.compilations += message.step
        else:
            return message
        return None

    def close(self) -> None:
        """End the process, whatever it is doing."""
        self._child.kill()
        self._child.join()
        self._pipe.close()


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    """Block SIGINT for a new process, which would print a traceback if Ctrl-C hit its start."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # If it started later, it would unblock the signal.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _main(pipe: Connection, options: Options, log_level: int) -> None:
    _die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # It reaches the parent too, which decides.
    with without_collecting():
        from srflow.jobs.serving import Server

        server = Server(pipe, log_level)
    server.warm_up(options)
    server.serve()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    if sys.platform == "linux":
        import fcntl

        # A decoder that hangs with the GIL would stop the thread below. So the kernel is told to
        # send SIGKILL when the pipe that only the parent holds open is closed.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)

    def follow() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
