"""Describe the neighbourhood of each pixel by a bank of linear filters."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.errors import ModelError
from srflow.kernels.buffers import aligned_copy
from srflow.kernels.filtering import correlate, differentiate
from srflow.kernels.simd import LANES
from srflow.stages.base import Stage, Tile, with_contiguous_rows


@dataclass(frozen=True, eq=False)
class FilterBank:
    """Linear filters from the window around a low-resolution pixel to its features.

    Attributes
    ----------
    luma : (size, size, d) float32
        Applied to each pixel's difference from the middle one, so the features ignore an offset.
        The size is odd. A tap that is zero in all filters, as is each beyond it, costs nothing.
    estimate : (size, size, channels, d) float32, optional
        In a cascade, filters on the detail that the layers before have found. Their size is odd
        and may differ from that of `luma`.
    """

    luma: NDArray[np.float32]
    estimate: NDArray[np.float32] | None = None

    def __post_init__(self) -> None:
        for filters, axes in ((self.luma, 3), (self.estimate, 4)):
            if filters is None:
                continue
            shape = filters.shape
            if len(shape) != axes or shape[0] != shape[1] or shape[0] % 2 == 0 or 0 in shape:
                raise ModelError(f"filters must be square and of odd size, not of shape {shape}")
            if shape[-1] != self.depth:
                raise ModelError("the filters on the luma and on the estimate differ in number")

    @property
    def depth(self) -> int:
        """The number of features, d."""
        return int(self.luma.shape[-1])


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
    """Apply a filter bank at every pixel."""

    writes = "features"

    def __init__(self, bank: FilterBank) -> None:
        self.use(bank)

    def use(self, bank: FilterBank) -> None:
        """Change the filters, as training does from step to step."""
        self.bank = bank
        self.reads: dict[str, int] = {"gradients": len(bank.luma) // 2}
        self._on_gradients = self._on_estimate = Window(on_gradients(bank.luma))
        if bank.estimate is not None:
            self.reads["detail"] = len(bank.estimate) // 2
            self._on_estimate = Window(bank.estimate)

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, d)``, C-contiguous."""
        sources = [(self._on_gradients, tile["gradients"])]
        if self.bank.estimate is not None:
            sources.append((self._on_estimate, with_contiguous_rows(tile["detail"], np.float32)))
        return apply_windows(sources, tile)


class Window:
    """Filters ``(size, size, channels, d)``, as the list of their non-zero taps."""

    def __init__(self, filters: NDArray[np.float32]) -> None:
        used = filters.any(axis=3)
        self.places = np.argwhere(used)
        self.channels, self.depth = filters.shape[2:]
        registers = -(-self.depth // LANES)
        self.width = LANES * next(count for count in (3, 2, 1) if registers % count == 0)
        padded = np.zeros((len(self.places), registers * LANES), np.float32)
        padded[:, : self.depth] = filters[used]
        chunks = padded.reshape(len(padded), registers * LANES // self.width, self.width)
        self.weights = aligned_copy(chunks.transpose(1, 0, 2))
        self._taps = functools.lru_cache(maxsize=256)(functools.partial(_distances, self.places))

    def taps(self, source: NDArray[np.float32]) -> NDArray[np.int64]:
        """Return each tap's distance in elements from the window's first, in a field."""
        if source.shape[3] != self.channels or source.dtype != np.float32:
            raise ModelError(f"filters on {self.channels} float32 channels met {source.shape[3]}")
        return self._taps(source.strides[1:])


def _distances(places: NDArray[np.int64], strides: tuple[int, ...]) -> NDArray[np.int64]:
    return places @ strides // np.float32().itemsize


def apply_windows(
    sources: list[tuple[Window, NDArray[np.float32]]], tile: Tile
) -> NDArray[np.float32]:
    """Return the summed responses ``(planes, rows, columns, d)`` of one or two windows."""
    window, source = sources[0]
    arguments = [(field, window.taps(field), window.weights) for window, field in sources]
    if len(arguments) == 1:
        arguments.append((source, np.empty(0, np.int64), window.weights))
    depth = window.depth
    responses = tile.empty((len(source), len(tile.rows), len(tile.columns), depth), np.float32)
    correlate(window.width)(*arguments[0], *arguments[1], responses)
    return responses


def on_gradients(filters: NDArray[Any]) -> NDArray[np.float32]:
    """Turn ``(size, size, d)`` filters on differences from the middle into ones on gradients.

    A pixel's difference from the middle is the sum of the gradients along the way: down the middle
    column, then along its row. So a gradient's weight is that of all the pixels beyond it.
    """

    def beyond(weights: NDArray[Any]) -> NDArray[Any]:
        middle = len(weights) // 2
        before = -np.cumsum(weights[:middle], axis=0)
        after = np.cumsum(weights[:middle:-1], axis=0)[::-1]
        return np.concatenate([before, after, np.zeros_like(weights[:1])])

    result = np.zeros((*filters.shape[:2], 2, filters.shape[2]), np.float32)
    result[:, :, 0] = beyond(filters.swapaxes(0, 1).astype(np.float64)).swapaxes(0, 1)
    result[:, len(filters) // 2, 1] = beyond(filters.sum(axis=1, dtype=np.float64))
    return result
