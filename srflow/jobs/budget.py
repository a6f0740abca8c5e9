"""Share the memory among the jobs that run together."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_WAITING_SECONDS = 0.1


class Budget:
    """Hands out bytes in the order in which they are asked for, so a large job is never starved."""

    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def reserved(self, size: int, checkpoint: Callable[[], object]) -> Iterator[None]:
        """Wait for so many bytes, or for all if they are more. `checkpoint` may raise meanwhile."""
        size, ticket = min(size, self._total), object()
        with self._changed:
            self._queue.append(ticket)
            try:
                while self._queue[0] is not ticket or self._free < size:
                    self._changed.wait(_WAITING_SECONDS)
                    checkpoint()
            finally:
                self._queue.remove(ticket)
                self._changed.notify_all()
            self._free -= size
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                self._changed.notify_all()
