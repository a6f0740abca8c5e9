"""Ask a plugin which regressors suit each patch, and check its answer."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from srflow.errors import PluginError
from srflow.stages.base import Stage, Tile


class Selector(Protocol):
    """The part of a method that chooses among its regressors."""

    def select(self, features: NDArray[np.float32]) -> NDArray[np.int32]:
        """Choose regressors. It is called from several threads at once.

        Parameters
        ----------
        features : (n, d) float32
            Read-only and C-contiguous. The row of a flat patch is all zeros.

        Returns
        -------
        (n, k) int32
            The regressors whose predictions are averaged. Each row must depend on its own
            features only.
        """


class Selection(Stage):
    """Run a selector.

    Parameters
    ----------
    selector : Selector
    count : int
        The number of regressors to choose from.
    """

    reads = {"features": 0}
    writes = "choices"

    def __init__(self, selector: Selector, count: int) -> None:
        self.selector, self.count = selector, count

    def __call__(self, tile: Tile) -> NDArray[np.int32]:
        """Return ``(planes, rows, columns, k)``."""
        features = np.ascontiguousarray(tile["features"], np.float32)
        return self.choose(features.reshape(-1, features.shape[3])).reshape(*features.shape[:3], -1)

    def choose(self, features: NDArray[np.float32]) -> NDArray[np.int32]:
        """Return the regressors ``(n, k)`` of C-contiguous features ``(n, d)``."""
        if not len(features):
            return np.empty((0, 1), np.int32)
        rows = features.view()
        rows.flags.writeable = False
        choices = self.selector.select(rows)
        if fault := self._fault(choices, len(rows)):
            raise PluginError(f"{type(self.selector).__name__}.select {fault}")
        return np.ascontiguousarray(choices, np.int32)

    def _fault(self, choices: Any, rows: int) -> str | None:
        if not isinstance(choices, np.ndarray) or choices.dtype.kind not in "iu":
            kind = getattr(choices, "dtype", type(choices).__name__)
            return f"must return an array of int32, not {kind}"
        if choices.ndim != 2 or len(choices) != rows or not choices.size:
            return (
                f"must return the shape ({rows}, k), such as labels[:, None], not {choices.shape}"
            )
        if choices.min() < 0 or choices.max() >= self.count:
            return (
                f"must return indices from 0 to {self.count - 1}, "
                f"not from {choices.min()} to {choices.max()}"
            )
        return None
