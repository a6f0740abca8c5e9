"""The system's file events. They only say where to look: a scan finds whatever they miss."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable

from watchdog import events
from watchdog.observers import Observer

from srflow.daemon.watch import Watch
from srflow.jobs.finding import Kind, kind_of_name

_WANTED = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileAttribEvent),
    *(events.FileClosedEvent, events.FileMovedEvent, events.FileDeletedEvent),
    *(events.DirDeletedEvent, events.DirMovedEvent, events.EventsLostEvent),
]
_LEAVING = (events.EVENT_TYPE_DELETED, events.EVENT_TYPE_MOVED)
#: Hidden and partial files mostly vanish at once, so only scans note them.
_WANTED_KINDS = (Kind.IMAGE, Kind.SIDECAR, Kind.UNREADABLE)
_REPORTS_CLOSING = sys.platform == "linux"


class Hints(events.FileSystemEventHandler):
    """Collects the paths that events name, from now until `close`.

    Raises
    ------
    OSError
        If the system cannot watch the folder, as when its limit on watches is reached.

    Attributes
    ----------
    are_incomplete : bool
        Whether events were lost or have ended.
    """

    def __init__(self, watch: Watch, wake: Callable[[], None]) -> None:
        self.are_incomplete = False
        self._watch, self._wake = watch, wake
        self._root = str(watch.route.folder)
        self._prefix = self._root.rstrip(os.sep) + os.sep
        self._paths: dict[str, None] = {}
        self._lock = threading.Lock()
        self._observer = Observer()
        self._observer.schedule(self, self._root, recursive=True, event_filter=_WANTED)
        self._observer.start()
        watch.departures = {"": time.time_ns()}

    def take(self) -> list[str]:
        """Return the inputs that were named since the last call, oldest first."""
        with self._lock:
            paths, self._paths = self._paths, {}
        return list(paths)

    def close(self) -> None:
        """Stop listening."""
        self._observer.stop()
        self._observer.join()
        self._watch.open_files.clear()
        self._watch.departures = {"": math.inf}

    def dispatch(self, event: events.FileSystemEvent) -> None:
        """Note an event. This runs on watchdog's thread, which any exception would end."""
        if isinstance(event, events.EventsLostEvent) or event.src_path == self._root:
            self.are_incomplete = True
            self._wake()
            return
        for named in filter(None, (event.src_path, event.dest_path)):
            path = os.fsdecode(named).removeprefix(self._prefix)
            if not self._is_wanted(path, event.is_directory):
                continue
            if event.event_type in _LEAVING and named == event.src_path:
                self._watch.departures[path] = time.time_ns()
            if not event.is_directory:
                self._note(path, event)

    def _is_wanted(self, path: str, is_folder: bool) -> bool:
        if is_folder:
            return self._watch.enters(path)
        folder, _, name = path.rpartition(os.sep)
        return kind_of_name(name) in _WANTED_KINDS and self._watch.enters(folder)

    def _note(self, path: str, event: events.FileSystemEvent) -> None:
        if _REPORTS_CLOSING and isinstance(event, events.FileModifiedEvent):
            self._watch.open_files.add(path)
        elif not isinstance(event, events.FileAttribEvent) and not event.is_synthetic:
            self._watch.open_files.discard(path)
        with self._lock:
            is_first, self._paths[path] = not self._paths, None
        if is_first:
            self._wake()
