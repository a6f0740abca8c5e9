"""Share the waits for the disk among files that finish at nearly the same time."""

import functools
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path

from srflow.atomic import sync

#: Work that pauses with the paths that must be on the disk before it goes on. If one cannot be
#: forced there, the `OSError` is raised where it paused.
Steps = Generator[Sequence[Path]]


class Group:
    """Takes several `Steps` forward together, so that a path that they share is synced once."""

    def __init__(self) -> None:
        self._paused: dict[Steps, Sequence[Path]] = {}

    def __len__(self) -> int:
        return len(self._paused)

    def add(self, steps: Steps) -> None:
        """Run up to the first pause."""
        self._resume(steps, None)

    def finish(self) -> None:
        """Run all to their ends."""
        while self._paused:
            sync_once = functools.cache(_try_to_sync)  # All was written before this round began.
            for steps in list(self._paused):
                faults = map(sync_once, self._paused.pop(steps))
                self._resume(steps, next(filter(None, faults), None))

    def close(self) -> None:
        """Let the unfinished ones clean up."""
        for steps in self._paused:
            steps.close()

    def _resume(self, steps: Steps, fault: OSError | None) -> None:
        with suppress(StopIteration):
            self._paused[steps] = steps.throw(fault) if fault else next(steps)


def _try_to_sync(path: Path) -> OSError | None:
    try:
        sync(path)
    except OSError as fault:
        return fault
    return None
