"""Estimate an image's noise from its flattest blocks, at several brightnesses.

A scene's power falls with frequency, and noise's does not. So the low and middle frequencies pick
the flat blocks, and the high ones then measure the noise without bias, and show that it is noise.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow.probe.blocks import FREQUENCY, Blocks
from srflow.stages.colour import YCBCR
from srflow.stages.measures import Noise

# The lowest frequencies are left out, so that noise on a slope counts too.
_LOW, _MIDDLE, _HIGH = (
    ((first <= FREQUENCY) & (last >= FREQUENCY)).astype(np.float32)
    for first, last in ((2, 4), (5, 7), (8, 14))
)

_MOST_BINS, _BLOCKS_PER_BIN = 4, 48
_FLAT_SHARE, _FEWEST_FLAT = 0.15, 6

_WHITE, _CLEARLY_WHITE = 1.65, 1.3  # As `_Floor.redness`.
_SMOOTHER = 16
_TEXTURE_DECAY = 0.4
_HEADROOM = 2.5  # In standard deviations.
_MOST_EQUAL = 0.3  # The share of equal neighbours, above which a block is artwork.
_GROWING = 1.5  # If the variance grows less than this from dark to light, it counts as even.

#: Fainter noise, as a share of the image's range, does no harm when it is sharpened.
_HARMLESS = 0.015


class _Floor(NamedTuple):
    """The flattest blocks of one brightness, and their median power in each band."""

    blocks: NDArray[np.intp]
    brightness: float
    low: float
    middle: float
    high: float

    @property
    def variance(self) -> float:
        """The high power, less what a texture that shows in the middle band has added to it."""
        return self.high - _TEXTURE_DECAY * min(max(self.middle - self.high, 0), self.high)

    @property
    def redness(self) -> float:
        """How much more power the lower frequencies have. A scene adds most to the lowest."""
        return max(self.middle, self.low / 1.8) / self.high


def measure_noise(blocks: Blocks, band: int, *, rgb: bool, certain: bool) -> Noise | None:
    """Return the noise in a band, or in red, green and blue.

    Parameters
    ----------
    blocks : Blocks
    band : int
    rgb : bool
    certain : bool
        Whether the user says that there is noise. If so, the flattest blocks stand in where none
        is white, as after compression. If not, doubtful or harmless noise gives None.
    """
    if not (floors := _floors(blocks)):
        return None
    if white := [floor for floor in floors if floor.redness < _WHITE]:
        chosen, frequencies = np.concatenate([floor.blocks for floor in white]), _HIGH
        # A darker floor with less power is a bound on the noise there, white or not.
        darker = [floor for floor in floors if floor.brightness < white[0].brightness]
        bounds = [floor for floor in darker if floor.high < white[0].high]
        offset, variance, growth = _fit(_unclipped(bounds + white, blocks), blocks.unit)
    else:
        flattest = min(floors, key=lambda floor: floor.middle)
        chosen, frequencies = flattest.blocks, _MIDDLE
        offset, variance, growth = flattest.brightness, flattest.middle, 0.0

    level, luma = math.sqrt(variance), blocks.luma[chosen]
    # A single floor may be a fine texture. It must be whiter, and no other far smoother.
    smoothest = min(floor.high for floor in floors)
    convincing = len(white) > 1 or any(
        floor.redness < _CLEARLY_WHITE and floor.high < _SMOOTHER * smoothest for floor in white
    )
    matters = convincing and level > _HARMLESS
    if not (certain or matters) or np.mean(luma[:, 1:] == luma[:, :-1]) > _MOST_EQUAL:
        return None
    powers = _mean_power(blocks.powers[chosen], frequencies)

    def relative(mixtures: NDArray[Any]) -> float:
        planes = np.tensordot(mixtures, blocks.pixels[chosen, :, :3], (1, 2))
        own = np.mean([_mean_power(blocks.powers_of(each), frequencies) for each in planes], axis=0)
        return math.sqrt(_median(own / powers))

    chroma, in_bands = (relative(YCBCR[1:]), relative(np.eye(3))) if rgb else (0.0, 1.0)
    sigma = level * blocks.unit
    return Noise(band, rgb, sigma, min(chroma, 1.2), offset, growth * level, sigma * in_bands)


def noise_floor(blocks: Blocks) -> float:
    """Return the standard deviation that even the smoother blocks have, in the image's units."""
    if not len(blocks.powers):
        return 0.0
    powers = np.sort(_mean_power(blocks.powers, _HIGH))
    return math.sqrt(powers[len(powers) // 8]) * blocks.unit


def _floors(blocks: Blocks) -> list[_Floor]:
    """Return the floors from dark to light."""
    luma = blocks.luma
    if len(luma) < 2 * _FEWEST_FLAT:
        return []
    powers = np.array([_mean_power(blocks.powers, each) for each in (_LOW, _MIDDLE, _HIGH)])
    extremes = (luma == luma.min()) | (luma == luma.max())
    usable = np.flatnonzero((powers[2] > 0) & (extremes.sum(axis=1) < 8))  # Clipping hides noise.
    if len(usable) < max(2 * _FEWEST_FLAT, len(luma) / 8):
        return []
    means, roughness = luma.mean(axis=1), powers[0] + 2 * powers[1]
    count = min(max(len(usable) // _BLOCKS_PER_BIN, 1), _MOST_BINS)
    floors = []
    for members in np.array_split(usable[np.argsort(means[usable])], count):
        flat = members[np.argsort(roughness[members])][
            : max(int(len(members) * _FLAT_SHARE), _FEWEST_FLAT)
        ]
        floors.append(_Floor(flat, _median(means[flat]), *map(_median, powers[:, flat])))
    return floors


def _unclipped(floors: list[_Floor], blocks: Blocks) -> list[_Floor]:
    """Leave out those whose noise black or white has cut short, unless that is all of them."""
    ends = np.array([blocks.luma.min(), blocks.luma.max()])
    free = (
        floor
        for floor in floors
        if np.abs(ends - floor.brightness).min() > _HEADROOM * math.sqrt(floor.high) * blocks.unit
    )
    return list(free) or floors


def _fit(floors: list[_Floor], unit: float) -> tuple[float, float, float]:
    """Return a brightness, the variance there, and its relative growth for each `unit`."""
    brightnesses, variances = np.array([(floor.brightness, floor.variance) for floor in floors]).T
    offset = float(brightnesses.mean())
    grows = variances[-1] > _GROWING * variances[0] and np.ptp(brightnesses) > 0
    if not (grows and np.corrcoef(brightnesses / unit, variances)[0, 1] > 0.85):
        return offset, _median(variances), 0.0
    slope, variance = np.polyfit((brightnesses - offset) / unit, variances, 1)
    return offset, float(variance), float(slope / variance)


def _mean_power(powers: NDArray[np.float32], band: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(np.einsum("ij,j->i", powers, band) / band.sum())


def _median(values: NDArray[Any]) -> float:
    """Return the upper median, in a tenth of the time that NumPy's takes on a few values."""
    return float(np.sort(values)[len(values) // 2])
