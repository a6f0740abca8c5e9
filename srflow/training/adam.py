"""The Adam optimiser (Kingma and Ba, 2015), for the few weights that are not regressors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Adam:
    """Turns noisy pulls on an array of `shape` into steady directions of about unit size."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.steps = 0
        self._mean, self._square = np.zeros(shape), np.zeros(shape)

    def direction(self, pull: NDArray[Any]) -> NDArray[np.float64]:
        """Take the next pull, and return where to move."""
        self.steps += 1
        self._mean += (pull - self._mean) * 0.1
        self._square += (np.square(pull, dtype=float) - self._square) * max(0.01, 1 / self.steps)
        return self._mean / np.sqrt(self._square + 1e-60)
