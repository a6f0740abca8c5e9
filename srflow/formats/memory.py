"""The memory that a job will take, and the memory that there is."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from srflow.common.raster import Raster
from srflow.errors import ImageError
from srflow.formats.limits import MAX_HELD_PIXELS
from srflow.formats.page import OutputPage, Page
from srflow.formats.table import Format

#: The share of the memory that jobs may take together.
_BUDGET_SHARE = 0.75
#: The copies of a whole picture that a codec holds, unless its format says more.
_ENCODER_COPIES, _DECODER_COPIES = 4, 3
#: Streaming holds strips and rows of tiles: this many bytes, but at least this many rows.
_STREAM_BYTES, _STREAM_ROWS = 320 << 20, 32
_THREAD_BYTES = 8 << 20
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class Memory(NamedTuple):
    """The bytes that a job is expected to take at most, for its input and for its output."""

    reading: int
    writing: int

    @property
    def total(self) -> int:
        """Both together."""
        return self.reading + self.writing


def estimate_memory(
    inputs: Sequence[Page], outputs: Sequence[OutputPage], file_format: Format, threads: int
) -> Memory:
    """Work out a job's memory from its header."""
    held = [_DECODER_COPIES * page.held_pixels * page.raster.pixel_bytes for page in inputs]
    reading = max(held) + max(_streaming_bytes(page.raster) for page in inputs) // 2
    writing = max(_streaming_bytes(page.raster) for page in outputs)
    writing += min(threads * _THREAD_BYTES, writing)
    for raster in () if file_format.streams else (page.raster for page in outputs):
        each = file_format.encoder_bytes or _ENCODER_COPIES * raster.pixel_bytes
        writing += raster.height * raster.width * each
    return Memory(reading, writing)


def check_memory(memory: Memory, file_format: Format, max_pixels: int | None) -> None:
    """Refuse a job that cannot fit, naming what would. A raised limit on pixels lifts this too."""
    budget = memory_budget()
    if memory.total <= budget or (max_pixels or 0) > MAX_HELD_PIXELS:
        return
    if memory.reading > memory.writing:
        action, advice = "reading it", "a TIFF in small tiles would stream"
    elif file_format.streams:
        action, advice = "a few rows of its output", "use a smaller scale, or cut it into parts"
    else:
        action, advice = f"writing it as {file_format.name}", "use TIFF or PNG, which stream"
    raise ImageError(
        f"{action} would take about {memory.total / 1e9:.1f} GB of memory, "
        f"but {budget / 1e9:.1f} GB can be had here; {advice}"
    )


def memory_budget() -> int:
    """Return the bytes that all jobs may take together."""
    return int(memory_limit() * _BUDGET_SHARE)


@functools.cache
def memory_limit() -> int:
    """Return the bytes that the machine has, or that its container or service is held to."""
    return int(min(psutil.virtual_memory().total, *_cgroup_limits(), float("inf")))


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits on this process's control group and on those above it, on Linux."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # Versions 1 and 2.
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # It has no such file, or that says "max".
                yield int((_CGROUPS / controllers / folder / name).read_text())


def _streaming_bytes(raster: Raster) -> int:
    row = raster.row_bytes
    return min(2 * raster.height * row, max(_STREAM_BYTES, _STREAM_ROWS * row))
