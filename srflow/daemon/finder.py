"""Keep a watch's queue up to date, from events and scans, while its folder comes and goes."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress

from srflow.daemon.events import Event
from srflow.daemon.hints import Hints
from srflow.daemon.scanner import Scanner
from srflow.daemon.upkeep import prune
from srflow.daemon.watch import Watch

logger = logging.getLogger(__name__)

#: The shortest pauses, in seconds: between thorough scans, and between looks at folders' stamps.
_RESCAN, _RESCAN_WHEN_POLLING, _POLL = 10.0, 2.0, 0.5
#: A scan that finds nothing rests for this many times its CPU time, so it costs 0.3% of a core.
_REST_PER_CPU_SECOND = 300
#: Any scan rests for this many times its duration, which spares a slow file server.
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
        self._hinted: deque[str] = deque()
        self._identity: tuple[int, ...] | None = None
        self._scan: Iterator[None] | None = None
        self._next_rescan = self._next_poll = self._next_prune = 0.0

    @property
    def is_busy(self) -> bool:
        """Whether `step` has more to do at once."""
        return bool(self._hinted or self._scan)

    def step(self) -> bool:
        """Do a moment's work, and tell whether it may have queued a file."""
        self._watch.journal.restore_if_deleted()
        if not self._follow_folder():
            return False
        self._hinted += self._hints.take() if self._hints else ()
        self._scan = self._scan or self._due_scan()
        if not self.is_busy:
            return False
        deadline = time.monotonic() + _STEP_SECONDS
        while self._hinted and time.monotonic() < deadline:
            self._watch.notice(self._hinted.popleft(), by_event=True)
        if self._scan and not any(time.monotonic() > deadline for _ in self._scan):
            self._scan = None
        return True

    def close(self) -> None:
        """Stop listening and scanning."""
        if self._hints:
            self._hints.close()
        self._hints = self._scan = None
        self._hinted.clear()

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
        rest = yield from self._scan_and_rest(thorough=True)
        rest = max(rest, _RESCAN if self._hints else _RESCAN_WHEN_POLLING)
        self._next_rescan = math.inf if self._watch.config.once else time.monotonic() + rest
        if time.monotonic() >= self._next_prune:
            self._next_prune = time.monotonic() + _PRUNE
            yield from prune(self._watch)

    def _poll(self) -> Iterator[None]:
        rest = yield from self._scan_and_rest(thorough=False)
        self._next_poll = time.monotonic() + max(rest, _POLL)

    def _scan_and_rest(self, *, thorough: bool) -> Generator[None, None, float]:
        """Scan, and return the seconds of rest that this has earned."""
        start, cpu_seconds, resumed = time.monotonic(), 0.0, time.thread_time()
        for _ in self.scanner.scan(thorough=thorough):
            cpu_seconds += time.thread_time() - resumed
            yield
            resumed = time.thread_time()
        idle_rest = cpu_seconds * _REST_PER_CPU_SECOND if self.scanner.was_idle else 0
        return max(idle_rest, (time.monotonic() - start) * _REST_PER_SECOND)
