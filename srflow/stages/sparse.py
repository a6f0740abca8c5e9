"""Features, selection and projection in one go, for the patches that need them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow.stages.activity import PatchList
from srflow.stages.base import Stage, Tile, trim
from srflow.stages.features import Features
from srflow.stages.projection import Projection
from srflow.stages.selection import Selection

_CANVAS_HALO = 2  # The outer patches reach this far beyond the tile.


class Selected(NamedTuple):
    """The patches of a tile that are not skipped.

    Attributes
    ----------
    inputs : Tile
        The fields, with the halos that `Features` asks for.
    patches : PatchList
    features : (n, d) float32
    choices : (n, k) int32
    """

    inputs: Tile
    patches: PatchList
    features: NDArray[np.float32]
    choices: NDArray[np.int32]


class SparseLayer(Stage):
    """Gives the same result as its three stages, but spends no time on a skipped patch.

    Parameters
    ----------
    features, selection, projection : Features, Selection, Projection
    in_place : bool
        Whether to add to the memory of the field that it refines, which nothing else may read.
    """

    def __init__(
        self,
        features: Features,
        selection: Selection,
        projection: Projection,
        *,
        in_place: bool = False,
    ) -> None:
        self.stages, self.writes = (features, selection, projection), projection.writes
        self._in_place = in_place and projection.refines
        self._halos = {field: halo + 1 for field, halo in features.reads.items()}
        self.reads = dict(self._halos)
        if projection.refines:
            needed = _CANVAS_HALO if in_place else 0
            self.reads[self.writes] = max(self._halos.get(self.writes, 0), needed)

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, channels)``."""
        (_, patches, features, choices), projection = self.select(tile), self.stages[2]
        if self._in_place:
            canvas = self._with_halo(tile, self.writes, _CANVAS_HALO)
        else:
            before = self._with_halo(tile, self.writes, 0) if projection.refines else None
            canvas = projection.canvas(patches, tile, before)
        return projection.overlap_add(patches, features, choices, canvas, tile)

    def select(self, tile: Tile) -> Selected:
        """Do all that comes before the projection."""
        features, selection, _ = self.stages
        fields = {name: self._with_halo(tile, name, halo) for name, halo in self._halos.items()}
        inputs = dataclasses.replace(tile, fields=fields)
        patches = features.active_patches(inputs)
        rows = features.of(patches, inputs)
        return Selected(inputs, patches, rows, selection.choose(rows))

    def _with_halo(self, tile: Tile, name: str, halo: int) -> NDArray[Any]:
        return trim(tile[name], self.reads[name] - halo)
