"""From features to patches of detail, which are averaged where they overlap.

A patch spans 3 x 3 low-resolution pixels. As a vector it has the order ``(3, 3, scale, scale)``:
pixel by pixel, and within a pixel row by row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.errors import PluginError
from srflow.kernels.buffers import aligned_copy
from srflow.kernels.projection import PADDING, PATCH, project, sort_patches
from srflow.kernels.simd import LANES
from srflow.stages.base import Stage, Tile, trim
from srflow.stages.regressors import Rounded, in_registers


class Projection(Stage):
    """Multiply each patch's features by its chosen regressors, and overlap-add the results.

    Parameters
    ----------
    regressors : (count, d, 9 * channels) float32, or Rounded
        They use the first d features. There are ``scale ** 2`` channels; a cascade may carry more.
    refines : bool
        Whether to add to the detail of the layer before.
    """

    writes = "detail"

    def __init__(self, regressors: NDArray[np.float32] | Rounded, *, refines: bool = False) -> None:
        self.reads = {"features": 1, "choices": 1} | ({"detail": 0} if refines else {})
        self.channels = regressors.shape[2] // PATCH**2
        if isinstance(regressors, Rounded):
            self.weights = in_registers(regressors.whole)
            self.steps = aligned_copy(regressors.steps)
        else:
            self.weights = in_registers(np.asarray(regressors, np.float32))
            self.steps = np.ones(regressors.shape[:2], np.float32)

    def hold_floats(self) -> None:
        """Make `weights` the regressors themselves, in float32, so that training can move them."""
        self.weights = aligned_copy(self.weights * self.steps[:, None, :, None, None])
        self.steps = np.ones_like(self.steps)

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, channels)``."""
        features = np.ascontiguousarray(tile["features"], np.float32)
        planes, rows, columns, depth = features.shape
        ends, order = self.sort(tile["choices"], depth, tile)
        memory, detail = self.canvas(planes, rows, columns, tile)
        share = self.share(tile["choices"])
        if "detail" in self.reads:
            detail[...] = tile["detail"]
        row_length = (columns + 2) * self.channels
        matrix = tile.empty(self.weights.shape[1:], np.float32)
        project(features, self.weights, self.steps, share, ends, order, row_length, matrix, memory)
        return detail

    @staticmethod
    def share(choices: NDArray[np.int32]) -> np.float32:
        """Return the weight of one prediction in a pixel's mean."""
        return np.float32(1 / (PATCH**2 * choices.shape[3]))

    def sort(
        self, choices: NDArray[np.int32], depth: int, tile: Tile
    ) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Return the patches by regressor, in the form of `sort_patches`."""
        count, _, used = self.weights.shape[:3]
        ends = tile.empty((count,), np.int64)
        order = tile.empty((choices.size + PADDING * count, 2), np.int32)
        choices = np.ascontiguousarray(choices, np.int32)
        if used > depth or not sort_patches(choices, depth, self.channels, ends, order):
            raise PluginError("the features or choices do not fit the regressors")
        return ends, order

    def canvas(
        self, planes: int, rows: int, columns: int, tile: Tile
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return zeroed memory under a grid of patches, and its part that nine patches cover."""
        row_length = (columns + 2) * self.channels
        size = planes * (rows + 2) * row_length
        memory = tile.empty((size + PATCH * row_length + LANES,), np.float32)
        memory.view(np.uint8).fill(0)  # Only bytes get memset.
        return memory, trim(memory[:size].reshape(planes, rows + 2, columns + 2, -1), 2)


class Regression(Stage):
    """Predict each patch by any function of its features, for methods without stored regressors.

    Parameters
    ----------
    predict : callable
        From features ``(n, d)`` float32 to patches ``(n, 9 * scale ** 2)``. Each row must depend
        on its own features only.
    """

    reads = {"features": 1}
    writes = "detail"

    def __init__(self, predict: Callable[[NDArray[np.float32]], NDArray[Any]]) -> None:
        self.predict = predict

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, scale ** 2)``."""
        features = np.ascontiguousarray(tile["features"], np.float32)
        patches = self.predict(features.reshape(-1, features.shape[3]))
        patches = patches.reshape(*features.shape[:3], PATCH, PATCH, -1)
        rows, columns = len(tile.rows), len(tile.columns)
        detail = np.zeros((len(features), rows, columns, patches.shape[-1]), np.float32)
        for y, x in np.ndindex(PATCH, PATCH):
            detail += patches[:, 2 - y : 2 - y + rows, 2 - x : 2 - x + columns, y, x]
        return detail / np.float32(PATCH**2)
