"""Threads that share out tiles."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from srflow.kernels.buffers import Workspace

# Threads come and go with each image, but their memory is worth keeping.
_idle_workspaces: deque[Workspace] = deque()


class Crew:
    """Works through lists of tiles. Leaving its context drops those that have not begun.

    Each thread takes its next tile itself. A future for each tile would wake the caller as often,
    to compete for a core and the GIL. A crew of one is the caller's own thread.
    """

    def __init__(self, size: int) -> None:
        self._size, self._dismissed = size, False
        self._pool = ThreadPoolExecutor(size, "srflow-tile") if size > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._dismissed = True
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def start(
        self, compute: Callable[[Any, Workspace], None], tiles: Iterable[Any]
    ) -> Callable[[], None]:
        """Begin on some tiles, and return the function that waits for them."""
        waiting = deque(tiles)
        if self._pool is None:
            self._work(compute, waiting)
            return lambda: None
        shifts = [self._pool.submit(self._work, compute, waiting) for _ in range(self._size)]

        def wait() -> None:
            for shift in shifts:
                shift.result()

        return wait

    def _work(self, compute: Callable[[Any, Workspace], None], waiting: deque[Any]) -> None:
        workspace = _take(_idle_workspaces) or Workspace()
        try:
            while not self._dismissed and (tile := _take(waiting)):
                compute(tile, workspace)
        finally:
            waiting.clear()  # After an error, the others need not go on.
            _idle_workspaces.append(workspace)


def _take(shared: deque[Any]) -> Any:
    with contextlib.suppress(IndexError):
        return shared.popleft()
    return None
