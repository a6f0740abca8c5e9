"""Sort jobs into lanes by their cost, so that none waits for a far slower one."""

import bisect
from dataclasses import dataclass

from srflow.formats.limits import memory_budget

#: The pixels, of its output or a larger input, up to which each lane but the last takes a job.
_LIMITS = (4_000_000, 100_000_000, 500_000_000)
LANES = range(len(_LIMITS) + 1)
#: These two run files side by side, since starting and finishing one keeps only one core busy.
#: Each of the others runs one file on all cores.
QUICK, ORDINARY = LANES[:2]

#: What a helper process takes before it has a job.
HELPER_BYTES = 200 << 20

_QUICK_FILE_BYTES, _QUICK_MEMORY_BYTES = 4 << 20, 128 << 20
#: An encoder that takes the whole picture is about this much slower than one that streams.
_WHOLE_SLOWER = 16
#: More files at once would only take memory.
_MOST_AT_ONCE = 8


class DeferredError(Exception):
    """A job belongs in a slower lane. It has left nothing behind."""

    def __init__(self, lane: int) -> None:
        super().__init__(lane)
        self.lane = lane


@dataclass(frozen=True)
class Demand:
    """What a job's header says of its cost: pixels, bytes of memory, and if it streams."""

    pixels: int = 0
    memory: int = 0
    streams: bool = True

    @property
    def lane(self) -> int:
        """The first lane that takes it."""
        effort = self.pixels * (1 if self.streams else _WHOLE_SLOWER)
        if effort <= _LIMITS[QUICK] and self.memory <= _QUICK_MEMORY_BYTES:
            return QUICK
        return max(bisect.bisect_left(_LIMITS, self.pixels), ORDINARY)


def first_lane(input_bytes: int) -> int:
    """Choose the lane for a file that has not been opened yet."""
    return QUICK if input_bytes < _QUICK_FILE_BYTES else ORDINARY


def lane_width(lane: int, threads: int) -> int:
    """Count the files that a lane runs at once."""
    affordable = memory_budget() // (2 * (HELPER_BYTES + _QUICK_MEMORY_BYTES))
    return max(min(threads, _MOST_AT_ONCE, affordable), 1) if lane <= ORDINARY else 1
