"""From features to patches of detail, which are averaged where they overlap.

A patch spans 3 x 3 low-resolution pixels. As a vector it has the order ``(3, 3, scale, scale)``:
pixel by pixel, and within a pixel row by row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.errors import PluginError
from srflow.kernels.integers import Rounded
from srflow.kernels.projection import (
    GROUP,
    PADDING,
    PATCH,
    project_floats,
    project_integers,
    sort_patches,
)
from srflow.stages.activity import PatchList
from srflow.stages.base import Stage, Tile, trim
from srflow.stages.regressors import Quantised, in_quads, in_registers


class Projection(Stage):
    """Multiply each patch's features by its chosen regressors, and overlap-add the results.

    Parameters
    ----------
    regressors : (count, d, 9 * channels) float32, or Quantised
        They use the first d features. There are ``scale ** 2`` channels; a cascade may carry more.
    refines : bool
        Whether to add to what the layer before wrote.
    writes : str
    integers : bool
        Whether to round the features and the regressors to 8 bits, which is faster.
    """

    def __init__(
        self,
        regressors: NDArray[np.float32] | Quantised,
        *,
        refines: bool = False,
        writes: str = "detail",
        integers: bool = False,
    ) -> None:
        self.refines, self.writes = refines, writes
        self.reads = {"features": 1, "choices": 1} | ({writes: 0} if refines else {})
        self.count, self.depth, outputs = map(int, regressors.shape)
        self.channels = outputs // PATCH**2
        self.weights: NDArray[Any]
        self._scales: NDArray[np.float32] | None = None
        if integers:
            self.weights, scales = in_quads(
                regressors if isinstance(regressors, Quantised) else Quantised.of(regressors)
            )
            self._scales = scales / np.float32(PATCH**2)
        else:
            self.weights = in_registers(
                regressors.floats()
                if isinstance(regressors, Quantised)
                else np.asarray(regressors, np.float32)
            )

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, channels)``."""
        features = np.ascontiguousarray(tile["features"], np.float32)
        patches = PatchList.every(*features.shape[:3])
        rows = features.reshape(len(patches.columns), -1)
        choices = self.checked(tile["choices"]).reshape(len(rows), -1)
        canvas = self.canvas(patches, tile, tile[self.writes] if self.refines else None)
        return self.overlap_add(patches, rows, choices, canvas, tile)

    def checked(self, choices: NDArray[Any]) -> NDArray[np.int32]:
        """Return choices that no `Selection` has checked, in the form that the kernels need."""
        choices = np.ascontiguousarray(choices, np.int32)
        if choices.size and (choices.min() < 0 or choices.max() >= self.count):
            raise PluginError("the choices do not fit the regressors")
        return choices

    def canvas(
        self, patches: PatchList, tile: Tile, start: NDArray[Any] | None
    ) -> NDArray[np.float32]:
        """Return the pixels under a grid of patches: `start` where nine cover them, else zero."""
        shape = patches.planes, patches.rows + 2, patches.width + 2, self.channels
        # A spare pixel in each row gives it the layout of a part of a larger one, so that one
        # compiled kernel serves both.
        memory = tile.empty((*shape[:2], shape[2] + 1, shape[3]), np.float32)
        canvas = memory[:, :, :-1]
        if start is None or start.shape[3] < self.channels:
            memory.view(np.uint8).fill(0)  # NumPy fills bytes by memset, and floats more slowly.
        else:  # The spare pixel too, since a row's last register reaches into it.
            memory[:, :2] = memory[:, -2:] = memory[:, :, :2] = memory[:, :, -3:] = 0
        if start is not None:
            trim(canvas, 2)[..., : start.shape[3]] = start
        return canvas

    def overlap_add(
        self,
        patches: PatchList,
        features: NDArray[np.float32],
        choices: NDArray[np.int32],
        canvas: NDArray[np.float32],
        tile: Tile,
    ) -> NDArray[np.float32]:
        """Add the predictions for some patches to a `canvas`, and return its finished part.

        Parameters
        ----------
        patches : PatchList
        features : (n, d) float32, C-contiguous
        choices : (n, k) int32, C-contiguous
            Each must be one of the regressors.
        canvas : (planes, rows + 4, columns + 4, channels) float32
        tile : Tile

        Returns
        -------
        (planes, rows, columns, channels) float32
        """
        if features.shape[1] < self.depth or canvas.shape[3] != self.channels:
            raise PluginError("the features or the estimate do not fit the regressors")
        k = choices.shape[1]
        if self._scales is None:
            ends, order, longest = self.sort(patches, choices, features.shape[1], canvas, tile)
            scratch = tile.empty((longest + GROUP,), np.float32)
            project_floats(features, self.weights, self.share(k), ends, order, scratch, canvas)
            return trim(canvas, 2)
        scales = self._scales if k == 1 else self._scales / np.float32(k)
        if (lacking := scales.shape[1] - features.shape[1]) > 0:
            features = np.pad(features, ((0, 0), (0, lacking)))
        places, batch = patches.places(canvas, tile), Rounded.empty(scales.shape[1])
        for chosen in np.ascontiguousarray(choices.T):
            project_integers(features, chosen, places, self.weights, scales, batch, canvas)
        return trim(canvas, 2)

    @staticmethod
    def share(k: int) -> np.float32:
        """Return the weight of one prediction in a pixel's mean, if each patch has k."""
        return np.float32(1 / (PATCH**2 * k))

    def sort(
        self,
        patches: PatchList,
        choices: NDArray[np.int32],
        depth: int,
        canvas: NDArray[Any],
        tile: Tile,
    ) -> tuple[NDArray[np.int64], NDArray[np.int32], int]:
        """Return the ends, the order and the longest list of `sort_patches`."""
        ends = tile.empty((self.count,), np.int64)
        order = tile.empty((2, choices.size + PADDING), np.int32)
        longest = sort_patches(choices, patches.places(canvas, tile), depth, ends, order)
        return ends, order, longest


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
