"""Describe the neighbourhood of each pixel by a bank of linear filters."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from srflow.errors import ModelError
from srflow.kernels.buffers import aligned_copy
from srflow.kernels.filtering import (
    FEW_FEATURES,
    MOST_PATCHES,
    Source,
    correlate,
    correlate_rows,
    differentiate,
)
from srflow.kernels.simd import LANES
from srflow.stages.activity import PatchList
from srflow.stages.banks import Bank, Filters
from srflow.stages.base import Stage, Tile, with_contiguous_rows

_NO_TAPS = np.empty(0, np.int64)


class Gradients(Stage):
    """Take each pixel's difference to its right and its lower neighbour.

    Filtering these in place of the luma gives exactly zero where the image is flat, and keeps the
    precision of data with a large offset.
    """

    reads = {"luma": 1}
    writes = "gradients"

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, 2)``."""
        luma = with_contiguous_rows(tile["luma"])
        gradients = tile.empty((2, len(luma), len(tile.rows), len(tile.columns)), np.float32)
        differentiate(luma, gradients)
        return gradients.transpose(1, 2, 3, 0)


class Features(Stage):
    """Apply a filter bank at every pixel.

    Parameters
    ----------
    bank : FilterBank or ColourBank
    threshold : float
        If above 0, a patch with no more `Activity` than its square counts as flat: its features
        are zero.
    """

    writes = "features"

    def __init__(self, bank: Bank, threshold: float = 0.0) -> None:
        self.bank, self.threshold = bank, threshold
        self.use(bank.filters)

    def use(self, filters: Filters) -> None:
        """Change the filters, as training does from step to step."""
        self.windows = {field: Window(each) for field, each in filters.items()}
        halos = {field: window.size // 2 for field, window in self.windows.items()}
        self.reads = halos | ({"activity": 0} if self.threshold else {})

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, d)``, C-contiguous."""
        patches = PatchList.every(*self._grid(tile))
        features = self.of(patches, tile).reshape(*patches[:3], -1)
        if self.threshold:
            features[~(tile["activity"] > np.float32(self.threshold**2))] = 0
        return features

    def active_patches(self, tile: Tile) -> PatchList:
        """List the patches that do not count as flat."""
        if self.threshold:
            return PatchList.above(tile["activity"], self.threshold, tile)
        return PatchList.every(*self._grid(tile))

    def of(self, patches: PatchList, tile: Tile) -> NDArray[np.float32]:
        """Return the features ``(n, d)`` of some patches."""
        sources = [
            (window, np.asarray(tile[name], np.float32)) for name, window in self.windows.items()
        ]
        return apply_windows(sources, patches, tile)

    def _grid(self, tile: Tile) -> tuple[int, int, int]:
        field, window = next(iter(self.windows.items()))
        planes, rows, columns = tile[field].shape[:3]
        return planes, rows - window.size + 1, columns - window.size + 1


class Convolution(Features):
    """Take the responses of ``scale ** 2`` filters as the detail: one regressor for all pixels."""

    writes = "detail"

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, d)``, C-contiguous."""
        name, *others = self.reads
        window, field = self.windows[name], np.asarray(tile[name], np.float32)
        is_planar = field.strides[2] == field.itemsize
        if others or window.depth != FEW_FEATURES or not is_planar or len(tile.columns) < LANES:
            return super().__call__(tile)
        detail = tile.empty((*self._grid(tile), FEW_FEATURES), np.float32)
        correlate_rows(field[..., 0], window.taps(field), window.values, detail)
        return detail


class Window:
    """Filters ``(size, size, channels, d)``, as the list of their non-zero taps."""

    def __init__(self, filters: NDArray[np.float32]) -> None:
        used = filters.any(axis=3)
        self.places, self.values = np.argwhere(used), aligned_copy(filters[used])
        self.size, self.channels, self.depth = filters.shape[1:]
        registers = -(-self.depth // LANES)
        self.width = LANES * next(count for count in (3, 2, 1) if registers % count == 0)
        padded = np.zeros((len(self.places), registers * LANES), np.float32)
        padded[:, : self.depth] = self.values
        chunks = padded.reshape(len(padded), registers * LANES // self.width, self.width)
        self.weights = aligned_copy(chunks.transpose(1, 0, 2))
        self._taps = functools.lru_cache(maxsize=256)(functools.partial(_distances, self.places))

    def source(self, field: NDArray[np.float32], patches: PatchList, tile: Tile) -> Source:
        """Return what the kernels need to apply it to some patches of a field."""
        taps = self.taps(field)
        return Source(field[0, 0, 0, :1], patches.places(field, tile), taps, self.weights)

    def taps(self, field: NDArray[np.float32]) -> NDArray[np.int64]:
        """Return each tap's distance in a field's elements from the window's first one."""
        if field.shape[3] != self.channels or field.dtype != np.float32:
            raise ModelError(f"filters on {self.channels} float32 channels met {field.shape[3]}")
        return self._taps(field.strides[1:])


def _distances(places: NDArray[np.int64], strides: tuple[int, ...]) -> NDArray[np.int64]:
    return places @ strides // np.float32().itemsize


def apply_windows(
    sources: Sequence[tuple[Window, NDArray[np.float32]]], patches: PatchList, tile: Tile
) -> NDArray[np.float32]:
    """Return the summed responses ``(n, d)`` of one or two windows, each on its field."""
    used = [window.source(field, patches, tile) for window, field in sources if len(window.places)]
    window, count = sources[0][0], len(patches.columns)
    responses = tile.empty((count + MOST_PATCHES, window.depth), np.float32)[:count]
    if not used:
        responses.fill(0)
        return responses
    first, second, *_ = *used, used[0]._replace(taps=_NO_TAPS)
    correlate(window.width)(first, second, responses)
    return responses
