"""Features, selection and projection in one go, for the patches that need them."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.stages.base import Stage, Tile, trim
from srflow.stages.features import Features
from srflow.stages.projection import Projection
from srflow.stages.selection import Selection

_CANVAS_HALO = 2  # The outer patches reach this far beyond the tile.


class SparseLayer(Stage):
    """Gives the bits that its three stages give, but spends nothing on a skipped patch.

    Parameters
    ----------
    features, selection, projection : Features, Selection, Projection
    in_place : bool
        Whether to add to the memory of the field that it refines, which a layer must have made.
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
            self.reads[self.writes] = max(self._halos.get(self.writes, 0), _CANVAS_HALO)

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, channels)``."""
        features, selection, projection = self.stages
        fields = {name: self._with_halo(tile, name, halo) for name, halo in self._halos.items()}
        inputs = dataclasses.replace(tile, fields=fields)
        patches = features.active_patches(inputs)
        rows = features.of(patches, inputs)
        if self._in_place:
            canvas = self._with_halo(tile, self.writes, _CANVAS_HALO)
        else:
            before = self._with_halo(tile, self.writes, 0) if projection.refines else None
            canvas = projection.canvas(patches, tile, before)
        return projection.overlap_add(patches, rows, selection.choose(rows), canvas, tile)

    def _with_halo(self, tile: Tile, name: str, halo: int) -> NDArray[Any]:
        return trim(tile[name], self.reads[name] - halo)
