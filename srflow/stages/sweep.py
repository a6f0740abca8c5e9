"""The stages that work on the large image share one pass over it.

An enlarged tile outgrows a core's cache, so a pass for each stage would mostly wait for memory.
"""

from abc import abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from srflow.kernels.sweeping import STRIPE, sweep
from srflow.stages.base import Stage, Tile, with_contiguous_rows


class Step(IntEnum):
    """What `sweep` can do to a row, in its order."""

    RESAMPLE = 0
    MERGE = 1
    ROUND = 2


_STEPS = tuple(Step)


class RowStage(Stage):
    """A stage that is one step of a `Sweep`. It works on the first field that it reads."""

    step: ClassVar[Step]

    @abstractmethod
    def arguments(self, tile: Tile, row: NDArray[Any]) -> tuple[Any, ...]:
        """Return what `sweep` needs for this step, given its ``(planes, STRIPE)`` row."""

    def target(self, tile: Tile, row: NDArray[Any]) -> NDArray[Any]:
        """Return the ``(planes, rows, columns)`` array to fill, if this is the last step."""
        # Always padded, so that later kernels are compiled for strided rows only.
        columns = len(tile.columns)
        return tile.empty((len(row), len(tile.rows), columns + 1), row.dtype)[:, :, :columns]

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(planes, rows, columns)``."""
        return Sweep([self])(tile)


class Sweep(Stage):
    """Run row stages, each on the result of the one before, without storing those results."""

    def __init__(self, stages: Sequence[RowStage]) -> None:
        self.stages = first, *rest = tuple(stages)
        self.source, self.zoom, self.writes = next(iter(first.reads)), first.zoom, stages[-1].writes
        others = (read for stage in rest for read in list(stage.reads.items())[1:])
        self.reads = {**first.reads, **dict(others)}

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(planes, rows, columns)``."""
        source = with_contiguous_rows(tile[self.source])
        row = tile.empty((len(source), STRIPE), source.dtype)
        steps = {stage.step: stage.arguments(tile, row) for stage in self.stages}
        resampling, merging, rounding = map(steps.get, _STEPS)
        target = self.stages[-1].target(tile, row)
        filled = np.empty_like(target, np.float32) if target.dtype == np.float16 else target
        sweep(source, resampling, merging, rounding, row, filled)
        if filled is not target:  # numba has no float16.
            target[...] = filled
        return target
