"""Keep a watch's queue up to date, from events and scans, while its folder comes and goes."""

import logging
import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress

from srflow.daemon.events import Event
from srflow.daemon.hints import Hints
from srflow.daemon.scanner import Scanner
from srflow.daemon.watch import Watch

logger = logging.getLogger(__name__)

#: The shortest pauses, in seconds: between thorough scans, and between looks at folders' stamps.
_RESCAN, _RESCAN_WHEN_POLLING, _POLL = 10.0, 2.0, 0.5
#: A scan is followed by this many times its CPU time of rest, so any folder costs 0.3% of a core.
_REST_PER_CPU_SECOND = 300
#: And by this many times its duration, which spares a slow file server.
_REST_PER_SECOND = 3
_PRUNE = 24 * 3600.0
_STEP_SECONDS = 0.02


class Finder:
    """Finds the files of one watch. Call `step` often, and from one thread.

    Attributes
    ----------
    scanner : Scanner
    """

    def __init__(self, watch: Watch, wake: Callable[[], None]) -> None:
        self.scanner = Scanner(watch)
        self._watch, self._wake = watch, wake
        self._hints: Hints | None = None
        self._identity: tuple[int, ...] | None = None
        self._scan: Iterator[None] | None = None
        self._next_rescan = self._next_poll = self._next_prune = 0.0

    @property
    def is_scanning(self) -> bool:
        """Whether `step` has more to do at once."""
        return self._scan is not None

    def step(self) -> bool:
        """Do a moment's work, and tell whether it may have queued a file."""
        if not self._follow_folder():
            return False
        paths = self._hints.take() if self._hints else []
        for path in paths:
            self._watch.notice(path, by_event=True)
        self._scan = self._scan or self._due_scan()
        if self._scan is None:
            return bool(paths)
        deadline = time.monotonic() + _STEP_SECONDS
        if not any(time.monotonic() > deadline for _ in self._scan):
            self._scan = None
        return True

    def close(self) -> None:
        """Stop listening and scanning."""
        if self._hints:
            self._hints.close()
        self._hints = self._scan = None

    def _follow_folder(self) -> bool:
        """Start over if the folder was replaced or events were lost. Tell whether it is there."""
        watch, route = self._watch, self._watch.route
        identity: tuple[int, ...] = ()
        with suppress(OSError):
            status = route.folder.stat()
            identity = status.st_dev, status.st_ino
        if identity == self._identity and not (self._hints and self._hints.are_incomplete):
            return bool(identity)
        self.close()
        self._next_rescan = 0
        if not identity:
            watch.report(Event("missing", route.folder))
        elif not watch.config.once:
            self._listen()
            if not self._identity:
                watch.report(Event("watching", route.folder, route.output))
        self._identity = identity
        return bool(identity)

    def _listen(self) -> None:
        try:
            self._hints = None if self._watch.config.poll else Hints(self._watch, self._wake)
        except OSError as error:
            folder = str(self._watch.route.folder)
            logger.warning("Polling %r, since it gives no events (%s)", folder, error.strerror)

    def _due_scan(self) -> Iterator[None] | None:
        now = time.monotonic()
        if now >= self._next_rescan:
            return self._rescan()
        if now >= self._next_poll and not (self._hints or self._watch.config.once):
            return self._poll()
        return None

    def _rescan(self) -> Iterator[None]:
        cpu_seconds, seconds = yield from _timed(self.scanner.scan(thorough=True))
        if time.monotonic() >= self._next_prune:
            yield from self._watch.prune()
            self._next_prune = time.monotonic() + _PRUNE
        shortest = _RESCAN if self._hints else _RESCAN_WHEN_POLLING
        rest = max(shortest, cpu_seconds * _REST_PER_CPU_SECOND, seconds * _REST_PER_SECOND)
        self._next_rescan = math.inf if self._watch.config.once else time.monotonic() + rest

    def _poll(self) -> Iterator[None]:
        cpu_seconds, seconds = yield from _timed(self.scanner.scan(thorough=False))
        idle_rest = 0 if self.scanner.listed else cpu_seconds * _REST_PER_CPU_SECOND
        self._next_poll = time.monotonic() + max(_POLL, idle_rest, seconds * _REST_PER_SECOND)


def _timed(steps: Iterator[None]) -> Generator[None, None, tuple[float, float]]:
    """Pass steps on, and return this thread's CPU time and the clock's time for all of them."""
    cpu_start, start = time.thread_time(), time.monotonic()
    yield from steps
    return time.thread_time() - cpu_start, time.monotonic() - start
