"""Measure an image's contrast, against which a patch counts as flat or as worth a regressor."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.probe.blocks import SIDE, Blocks

_OUTLIERS = 0.02  # The share at each end, such as hot pixels, that the range leaves out.
_MOST_VALUES = 8192

#: The range of a photograph that is full of detail, over its root mean square activity.
_RANGE_PER_ACTIVITY = 18


def value_range(luma: NDArray[Any]) -> float:
    """Return the distance from dark to light among some values, NaN aside. It may be 0."""
    values = luma.ravel()[:: luma.size // _MOST_VALUES | 1]
    values = np.sort(values[~np.isnan(values)])
    if not values.size:
        return 0.0
    skipped = int(values.size * _OUTLIERS)
    return float(values[-1 - skipped]) - float(values[skipped])


def activity(blocks: Blocks) -> float:
    """Return the root mean square activity of some blocks, in the image's own units."""
    return math.sqrt(blocks.powers.mean(axis=0) @ _activity_gains()) * blocks.unit


def contrast(blocks: Blocks, *, least: float) -> float:
    """Return the range ``blocks.unit``, or less in a smooth image, whose faint detail matters more.

    It is not much below `least`, and falls in steps, so that like images get the same.
    """
    if not len(blocks.powers):
        return blocks.unit
    share = min(max(max(_RANGE_PER_ACTIVITY * activity(blocks), least) / blocks.unit, 1e-3), 1)
    return float(blocks.unit * 2 ** (round(2 * math.log2(share)) / 2))


@functools.cache
def _activity_gains() -> NDArray[np.float64]:
    """Return what a unit of each coefficient's power adds to a block's mean `Activity`."""
    halves = np.sin(np.arange(SIDE) * np.pi / (2 * SIDE)) ** 2
    return np.asarray(np.add.outer(halves, halves).ravel() ** 2 / SIDE**2)
