"""Leaves with a bias: the last filter of the bank is zero, and its feature is set to 1."""

import numpy as np
from numpy.typing import NDArray

from srflow import FilterBank, Tile
from srflow.stages import Features


def with_zero_filter(bank: FilterBank) -> FilterBank:
    """Return a bank with room for the constant feature."""
    return FilterBank(np.pad(bank.luma, ((0, 0), (0, 0), (0, 1))))


class FeaturesWithConstant(Features):
    """Apply a filter bank, and set the last feature to 1."""

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, d)``."""
        features = super().__call__(tile)
        features[..., -1] = 1
        return features
