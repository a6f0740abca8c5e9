"""Run stages on a tile, and work out from their halos how much of each field that takes."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.engine.simplify import fused, without_unused
from srflow.errors import PluginError
from srflow.kernels.buffers import Workspace, aligned_empty
from srflow.stages.base import Stage, Tile, Zoom, cover
from srflow.stages.measures import UNMEASURED, Measures


@dataclass(frozen=True)
class _Read:
    """A stage's use of a field. Field 0 is the input, and field i + 1 is stage i's result."""

    name: str
    field: int
    halo: int
    zoom: Zoom


@dataclass(frozen=True)
class _AxisPlan:
    """Along one axis: each field's span, and the slices that each stage takes of its inputs."""

    spans: list[range]
    slices: list[list[slice]]


class Pipeline:
    """Stages in order. The last one's field is the result.

    Parameters
    ----------
    stages : sequence of Stage
        Those whose result nothing uses are left out.
    input_field : str
        The name of the input field.
    fuse : bool
        Whether to run some neighbouring stages as one. The result is the same.

    Attributes
    ----------
    stages : tuple of Stage
    zoom : (Fraction, Fraction)
        The result's size over the input's.
    block : int
        The largest `Stage.block`.
    """

    def __init__(
        self, stages: Sequence[Stage], *, input_field: str = "pixels", fuse: bool = True
    ) -> None:
        self.stages = tuple(without_unused(stages))
        self._steps = fused(self.stages) if fuse else self.stages
        latest, zooms = {input_field: 0}, [(Fraction(1), Fraction(1))]
        self._reads: list[list[_Read]] = []
        for stage in self._steps:
            if missing := [name for name in stage.reads if name not in latest]:
                name = type(stage).__name__
                raise PluginError(f"{name} reads {missing[0]!r}, which no stage before it writes")
            first = zooms[latest[next(iter(stage.reads))]]
            down, across = first[0] * stage.zoom[0], first[1] * stage.zoom[1]
            fields = [(name, latest[name], halo) for name, halo in stage.reads.items()]
            self._reads.append(
                [
                    _Read(n, f, halo, (down / zooms[f][0], across / zooms[f][1]))
                    for n, f, halo in fields
                ]
            )
            latest[stage.writes] = len(zooms)
            zooms.append((down, across))
        self.zoom = zooms[-1]
        last_use = {read.field: step for step, reads in enumerate(self._reads) for read in reads}
        self._expired = [
            [field for field, last in last_use.items() if last == step]
            for step in range(len(self._steps))
        ]
        self._blocks = [stage.block for stage in self._steps]
        self.block = max(self._blocks)
        plan = functools.partial(_plan_axis, self._reads, self._blocks)
        self._plan = functools.lru_cache(maxsize=4096)(plan)

    def needs(self, rows: range, columns: range) -> tuple[range, range]:
        """Return the rows and columns of the input that a part of the result depends on."""
        return self._plan(0, rows).spans[0], self._plan(1, columns).spans[0]

    @property
    def halo(self) -> int:
        """The input pixels that are needed on each side of a tile, at most."""
        at_corner = max(-span.start for span in self.needs(range(1), range(1)))
        return at_corner + sum(block - 1 for block in self._blocks)

    def run(
        self,
        pixels: NDArray[Any],
        rows: range,
        columns: range,
        *,
        workspace: Workspace | None = None,
        out: NDArray[Any] | None = None,
        measures: Measures = UNMEASURED,
        tiles: dict[Stage, Tile] | None = None,
    ) -> NDArray[Any]:
        """Compute a part of the result.

        Parameters
        ----------
        pixels : (planes, rows, columns) ndarray
            The part of the input that `needs` names.
        rows, columns : range
        workspace : Workspace, optional
            Memory to reuse.
        out : (planes, len(rows), len(columns)) ndarray, optional
            A view of interleaved pixels that receives the result.
        measures : Measures
            Of the whole image.
        tiles : dict, optional
            Receives each stage's tile.

        Returns
        -------
        (planes, len(rows), len(columns), ...) ndarray
        """
        down, across = self._plan(0, rows), self._plan(1, columns)
        empty = workspace.empty if workspace else aligned_empty
        fields = {0: pixels}
        for step, stage in enumerate(self._steps):
            windows = zip(self._reads[step], down.slices[step], across.slices[step], strict=True)
            inputs = {read.name: fields[read.field][:, y, x] for read, y, x in windows}
            place = out if step == len(self._steps) - 1 else None
            tile = Tile(
                inputs, down.spans[step + 1], across.spans[step + 1], empty, place, measures
            )
            result = fields[step + 1] = _checked(stage(tile), stage, tile)
            if tiles is not None:
                tiles[stage] = tile
            for field in self._expired[step]:
                del fields[field]
        if out is not None and result is not out:
            out[...] = result
        return result


def _plan_axis(steps: list[list[_Read]], blocks: list[int], axis: int, span: range) -> _AxisPlan:
    spans = {len(steps): span}
    wanted: list[list[range]] = [[] for _ in steps]
    for step in reversed(range(len(steps))):
        written, block = spans[step + 1], blocks[step]
        spans[step + 1] = range(
            written.start // block * block, written.stop + -written.stop % block
        )
        for read in steps[step]:
            core = cover(spans[step + 1], read.zoom[axis])
            part = range(core.start - read.halo, core.stop + read.halo)
            wanted[step].append(part)
            rest = spans.get(read.field, part)
            spans[read.field] = range(min(part.start, rest.start), max(part.stop, rest.stop))
    slices = [
        [
            slice(part.start - spans[read.field].start, part.stop - spans[read.field].start)
            for read, part in zip(reads, parts, strict=True)
        ]
        for reads, parts in zip(steps, wanted, strict=True)
    ]
    return _AxisPlan([spans[field] for field in range(len(spans))], slices)


def _checked(result: Any, stage: Stage, tile: Tile) -> NDArray[Any]:
    size = len(tile.rows), len(tile.columns)
    if not isinstance(result, np.ndarray) or result.shape[1:3] != size:
        raise PluginError(
            f"{type(stage).__name__} must return an array of shape (planes, {size[0]}, {size[1]}, "
            f"...), without its halo, not {getattr(result, 'shape', type(result).__name__)}"
        )
    return result
