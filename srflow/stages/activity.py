"""Tell the patches that need a regressor from those that bicubic serves as well."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow.kernels.activity import (
    list_above,
    measure_activity,
    measure_colour_activity,
    place_patches,
)
from srflow.kernels.filtering import MOST_PATCHES
from srflow.stages.base import Stage, Tile, with_contiguous_rows
from srflow.stages.measures import Noise
from srflow.stages.restoration import bands_of, colour_matrices

#: The mean step of the luma at quality 90. Finer steps leave less to restore.
_FULL_STEP = 11.5


class Activity(Stage):
    """Measure the mean square, over each patch, of the pixels less the mean of their 4 neighbours.

    The unit is the contrast of the patch's plane, so the measure ignores the image's gain.
    """

    reads = {"gradients": 2}
    writes = "activity"

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns)``."""
        gradients = tile["gradients"]
        across, down = (with_contiguous_rows(gradients[..., axis], np.float32) for axis in (0, 1))
        activity = tile.empty((len(across), len(tile.rows), len(tile.columns)), np.float32)
        gains = _gains(tile.measures.contrasts, len(across))
        ring = tile.empty((4, len(tile.columns) + 2), np.float32)
        measure_activity(across, down, gains, ring, activity)
        return activity


class DamageActivity(Stage):
    """Measure a restorer's `Activity`: that of Y plus the squared gradients of Cb and Cr.

    Each counts by how much a JPEG has damaged it. Halved chroma is smooth even where it is wrong,
    so its gradient tells more than its Laplacian would.
    """

    reads = {"image": 2}
    writes = "activity"

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(groups, rows, columns)``."""
        image, groups = with_contiguous_rows(tile["image"]), tile.measures.jpeg
        activity = tile.empty((len(groups), len(tile.rows), len(tile.columns)), np.float32)
        ring = tile.empty((4, len(tile.columns) + 2), np.float32)
        for damage, target in zip(groups, activity, strict=True):
            matrix = _weighted_colours(damage).astype(image.dtype)
            measure_colour_activity(bands_of(image, damage), matrix, ring, target)
        return activity


def _weighted_colours(damage: Noise) -> NDArray[np.float64]:
    """Return the matrix for `measure_colour_activity`. Its weights suit the validation images."""
    luma, chroma = (1 + damage.chroma**2 / 4) ** -0.5, damage.chroma**0.5
    if damage.quantisation:
        luma *= min(damage.quantisation.mean_luma_step / _FULL_STEP, 1)
    # The Laplacian is 4 times the difference from the mean, and a gradient spans 2 pixels.
    weights = np.array([[luma / 4], [chroma / 2], [chroma / 2]])
    unit = 3 * (damage.contrast or damage.level)  # Nine squares are summed.
    return np.asarray(colour_matrices(damage)[0] * weights / unit)


@functools.lru_cache(maxsize=64)
def _gains(contrasts: tuple[float, ...], planes: int) -> NDArray[np.float32]:
    # The Laplacian is 4 times the difference from the mean, and 9 of its squares are summed.
    return np.asarray(1 / (4 * 3 * np.resize(contrasts, planes).clip(1e-30, 1e30)), np.float32)


class PatchList(NamedTuple):
    """Some of a grid of patches, listed row by row.

    Attributes
    ----------
    planes, rows, width : int
        The shape of the grid.
    starts : (planes * rows + 1,) int64
        Where each row's part of `columns` starts.
    columns : (n,) int32
    """

    planes: int
    rows: int
    width: int
    starts: NDArray[np.int64]
    columns: NDArray[np.int32]

    @staticmethod
    @functools.lru_cache(maxsize=32)
    def every(planes: int, rows: int, width: int) -> "PatchList":
        """List all patches."""
        columns = np.tile(np.arange(width, dtype=np.int32), planes * rows)
        return PatchList(planes, rows, width, np.arange(planes * rows + 1) * width, columns)

    @staticmethod
    def above(activity: NDArray[Any], threshold: float, tile: Tile) -> "PatchList":
        """List the patches whose `activity` passes the square of `threshold`."""
        planes, rows, width = activity.shape
        starts = tile.empty((planes * rows + 1,), np.int64)
        columns = tile.empty((activity.size,), np.int32)
        activity = with_contiguous_rows(activity, np.float32)
        list_above(activity, np.float32(threshold**2), starts, columns)
        return PatchList(planes, rows, width, starts, columns[: starts[-1]])

    def places(self, field: NDArray[Any], tile: Tile) -> NDArray[np.int32]:
        """Return each patch's offset in a field, in elements.

        Zeros follow the result in memory, so that a kernel can fill up its last group of patches.
        """
        places = tile.empty((len(self.columns) + MOST_PATCHES,), np.int32)
        plane, row, pixel = (stride // field.itemsize for stride in field.strides[:3])
        place_patches(self.rows, self.starts, self.columns, (plane, row, pixel), places)
        return places[: len(self.columns)]
