"""How the joint fit moves a filter bank."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from srflow.kernels.adjoints import pull_filters
from srflow.kernels.simd import LANES
from srflow.stages import FilterBank
from srflow.training.adam import Adam

_RATE = 0.006  # Relative to the size of a feature.


class FilterFit:
    """Adam on a bank's non-zero taps, in coordinates that whiten the pixels under them.

    Its *sources* are what the filters were applied to, each ``(n, rows, columns, channels)``: the
    luma, then any estimate.
    """

    def __init__(self, bank: FilterBank, parts: int) -> None:
        luma = bank.luma[:, :, None].copy()
        luma[len(luma) // 2, len(luma) // 2] = 0  # The middle's difference from itself is nothing.
        self._filters = [luma] if bank.estimate is None else [luma, bank.estimate.copy()]
        self._used: list[Any] = [filters.any(axis=3) for filters in self._filters]
        self._weights = np.vstack([filters[filters.any(axis=3)] for filters in self._filters])
        self._pulls = np.zeros((parts, *self._weights.shape))
        self._adam = Adam(self._weights.shape)
        self._whitening = self._sizes = np.empty(0)

    def curvature(self, sources: list[NDArray[Any]], roots: NDArray[Any]) -> NDArray[np.float64]:
        """Return X'X of the values under the taps, with each crop multiplied by its `roots`."""
        values: list[NDArray[Any]] = []
        for source, used in zip(sources, self._used, strict=True):
            windows = sliding_window_view(source, used.shape[:2], axis=(1, 2))[:, ::4, ::4]
            windows = windows.transpose(0, 1, 2, 4, 5, 3)
            middle = 0 if values else windows[:, :, :, len(used) // 2, len(used) // 2]
            values.append((windows[..., used] - middle) * roots)
        taps = np.concatenate(values, axis=3).reshape(-1, len(self._weights)).astype(np.float64)
        return taps.T @ taps

    def calibrate(self, covariance: NDArray[np.float64]) -> None:
        """Choose the coordinates, once, since Adam's averages live in them."""
        if not self._adam.steps:
            variances, directions = np.linalg.eigh(covariance)
            self._whitening = directions / np.sqrt(variances + 1e-5 * variances[-1] + 1e-30)
            self._sizes = np.sqrt((self._weights * (covariance @ self._weights)).sum(axis=0))

    def pull_back(self, part: int, sources: list[NDArray[Any]], pull: NDArray[Any]) -> None:
        """Note one part's pull on the taps, from its `pull` on the features."""
        results: list[NDArray[Any]] = []
        for source, used in zip(sources, self._used, strict=True):
            places = np.array([*np.argwhere(used), (len(used) // 2, len(used) // 2, 0)])
            sums = np.zeros((len(places), -(-pull.shape[3] // LANES) * LANES), np.float32)
            pull_filters(source, places @ source.strides[1:] // source.itemsize, pull, sums)
            results.append(sums[:-1] - (0 if results else sums[-1]))  # Luma is less its middle.
        self._pulls[part] = np.vstack(results)[:, : pull.shape[3]]

    def step(self, pace: float) -> FilterBank:
        """Move the taps, and return the new bank."""
        direction = self._adam.direction(self._whitening.T @ self._pulls.sum(axis=0))
        self._weights += pace * _RATE * self._sizes * (self._whitening @ direction)
        pieces = np.split(self._weights, [self._used[0].sum()])
        for filters, used, weights in zip(self._filters, self._used, pieces, strict=False):
            filters[used] = weights
        luma, *estimate = (filters.copy() for filters in self._filters)
        return FilterBank(luma[:, :, 0], *estimate)
