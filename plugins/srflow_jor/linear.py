"""The linear layer, which serves the patches that are too faint to be worth a regressor."""

import numpy as np
from numpy.typing import NDArray

from srflow import FilterBank, Layer
from srflow.stages import Activity, Features
from srflow.training import Crops, TrainingSet

_SAMPLES = 400_000
_RADIUS = 2


def linear_layer(data: TrainingSet, threshold: float) -> Layer:
    """Return the least-squares filters for the pixels whose activity is below `threshold`."""
    steps = np.arange(-_RADIUS, _RADIUS + 1) ** 2
    squares = np.add.outer(steps, steps)
    used = (squares > 0) & (squares <= _RADIUS**2)  # A wider window gains next to nothing.
    taps = np.eye(used.size, dtype=np.float32)[:, used.ravel()].reshape(*used.shape, -1)

    def faint(crops: Crops) -> NDArray[np.float32]:
        rows = np.concatenate([crops.run([Features(FilterBank(taps))]), crops.missing], axis=3)
        return np.asarray(rows[crops.run([Activity()]) <= threshold**2])

    rows = np.concatenate(list(data.map_crops(faint, _SAMPLES, _RADIUS + 1)), dtype=float)
    weights, *_ = np.linalg.lstsq(rows[:, : used.sum()], rows[:, used.sum() :])
    return Layer(FilterBank((taps @ weights).astype(np.float32)))


def refining(bank: FilterBank, scale: int) -> FilterBank:
    """Return a first layer's bank as one that adds to the detail before it, and reads none."""
    return FilterBank(bank.luma, np.zeros((1, 1, scale**2, bank.depth), np.float32))
