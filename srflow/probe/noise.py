"""Estimate an image's noise from its noise floors.

Where the noise has colour, the chroma measures it best, since a scene has little texture there.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow.probe.blocks import HIGH, MIDDLE, Blocks, spectra
from srflow.probe.floors import Floor, find_floors
from srflow.stages.colour import YCBCR
from srflow.stages.measures import Noise

_CLEARLY_WHITE, _WHITE, _PINK = 1.3, 1.65, 3.5  # Limits on `Floor.redness`.
_SMOOTHER = 50  # If another floor has this many times less power, a lone white one is a texture.
_SMOOTHER_WHEN_BRIGHTER = 16  # Likewise for any white ones, since noise hardly falls with light.
_MOST_EQUAL = 0.3  # The share of equal neighbours, above which the flat blocks are artwork.
_ALIKE = 1.5  # Floors up to this many times the lowest may differ from it by chance alone.

#: Noise grows with the light if its variance rises this much, and correlates this well with it.
_GROWING, _CORRELATED = 1.3, 0.7

#: Fainter noise, as a share of the image's range, does no harm when it is sharpened.
_HARMLESS = 0.015

#: Each band's share in the noise variance of the luma, of the chroma, and of a single band.
_IN_LUMA, _IN_CHROMA, _IN_GREY = (
    np.asarray(squares / squares.sum(), np.float32)
    for squares in (YCBCR[0] ** 2, (YCBCR[1:] ** 2).sum(axis=0), np.ones(1))
)

#: Variances in the chroma over those in the luma: if red, green and blue have independent noise,
#: the least at which the chroma is relied on, and the most that a restorer is told.
_INDEPENDENT = float((YCBCR[1:] ** 2).sum() / 2 / (YCBCR[0] ** 2).sum())
_LEAST_CHROMA, _MOST_CHROMA = 0.15, 1.44

#: The bands' mean variance is the luma's plus this many times the chroma's.
_BANDS_PER_CHROMA = (1 / float((YCBCR[0] ** 2).sum()) - 1) / _INDEPENDENT


class _Variance(NamedTuple):
    """A variance at some brightness, and its relative growth for each `Blocks.unit` above that."""

    value: float
    brightness: float
    growth: float = 0.0


def measure_noise(blocks: Blocks, band: int, *, certain: bool) -> Noise | None:
    """Return the noise in a band, or in red, green and blue.

    Parameters
    ----------
    blocks : Blocks
    band : int
    certain : bool
        Whether the user says that there is noise. If so, the flattest blocks stand in where none
        is white, as after compression. If not, doubtful or harmless noise gives None.
    """
    rgb, powers = len(blocks.pixels.bands) == 3, blocks.spectra.powers
    floors, labels = find_floors(blocks, powers, _IN_LUMA if rgb else _IN_GREY)
    white = _white(floors)
    is_suspected = _may_matter(floors) or (rgb and _may_be_hidden(floors))
    if not (floors and (certain or is_suspected)):
        return None
    if rgb:
        of_chroma = _mean_powers(YCBCR[1:], blocks)
        chroma_floors, _ = find_floors(blocks, of_chroma, _IN_CHROMA)
        # Noise without colour is rare, and fine texture is common, so one floor does not prove it.
        if not (certain or len(white) > 1 or _may_matter(chroma_floors)):
            return None
    chosen = white or [min(floors, key=lambda floor: floor.middle)]
    flat = np.isin(labels, [floors.index(floor) for floor in chosen])
    luma = blocks.pixels.luma[flat]
    if np.mean(luma[..., 1:] == luma[..., :-1]) > _MOST_EQUAL:
        return None

    frequencies, chroma, in_bands = HIGH if white else MIDDLE, 0.0, 1.0
    variance = _fit(floors, blocks.unit) or _Variance(chosen[0].middle, chosen[0].brightness)
    if rgb:
        chroma = float(np.median(of_chroma[frequencies, flat] / powers[frequencies, flat]))
        by_chroma = _fit(chroma_floors, blocks.unit)
        if by_chroma and chroma > _LEAST_CHROMA:
            chroma = _chroma_over_luma(by_chroma, white or floors, blocks.unit)
            variance = by_chroma._replace(value=by_chroma.value / chroma)
        chroma = min(chroma, _MOST_CHROMA)
        in_bands = 1 + _BANDS_PER_CHROMA * chroma

    level = math.sqrt(variance.value)
    if not (certain or level > _HARMLESS):
        return None
    return Noise(
        band,
        rgb,
        level=level * blocks.unit,
        chroma=math.sqrt(chroma),
        offset=variance.brightness,
        growth=variance.growth * level,
        sigma=level * blocks.unit * math.sqrt(in_bands),
    )


def faint_noise(blocks: Blocks) -> float:
    """Return the standard deviation that even the smoother blocks have, in the image's units."""
    powers = np.sort(blocks.spectra.powers[HIGH])
    return math.sqrt(powers[len(powers) // 8]) * blocks.unit


def _white(floors: list[Floor]) -> list[Floor]:
    return [floor for floor in floors if floor.redness < _WHITE]


def _may_matter(floors: list[Floor]) -> bool:
    """Tell whether the white floors may be more than harmless, and more than a fine texture."""
    white = _white(floors)
    if not any(floor.high > _HARMLESS**2 for floor in white):
        return False
    faintest = min(white, key=lambda floor: floor.high)
    brighter = floors[floors.index(faintest) :]
    if any(_SMOOTHER_WHEN_BRIGHTER * floor.high < faintest.high for floor in brighter):
        return False
    smoothest = min(floor.high for floor in floors)
    is_clear = white[0].redness < _CLEARLY_WHITE and white[0].high < _SMOOTHER * smoothest
    return len(white) > 1 or is_clear


def _may_be_hidden(floors: list[Floor]) -> bool:
    """Tell whether noise may lie under a texture that covers the whole image."""
    are_high = all(floor.high > _HARMLESS**2 for floor in floors)
    return are_high and any(floor.redness < _PINK for floor in floors)


def _fit(floors: list[Floor], unit: float) -> _Variance | None:
    """Return the variance that the white floors show, if there are any."""
    if not (white := _white(floors)):
        return None
    # A darker floor with less power is a bound on the noise there, white or not.
    darker = floors[: floors.index(white[0])]
    bounds = [floor for floor in darker if floor.variance < white[0].variance]
    brightnesses, variances = np.array([(f.brightness, f.variance) for f in bounds + white]).T
    middle = float(brightnesses.mean())
    offsets = (brightnesses - middle) / unit
    are_apart = offsets[-1] - offsets[0] > 2 * math.sqrt(variances[-1])  # Not all of one ground.
    grows = are_apart and variances[-1] > _GROWING * variances[0]
    if grows and np.corrcoef(offsets, variances)[0, 1] > _CORRELATED:
        # With `full`, it does not warn of a floor that has next to no noise.
        slope, value = np.polyfit(offsets, variances, 1, w=1 / variances, full=True)[0].tolist()
        if value > 0:
            return _Variance(value, middle, slope / value)
    return _Variance(_mean_of_lowest(variances.tolist()), middle)


def _chroma_over_luma(chroma: _Variance, floors: list[Floor], unit: float) -> float:
    """Return the ratio of their variances, given the luma's floors.

    Texture adds an uncertain amount to a floor. If that can account for what it has beyond
    independent noise in the three bands, the noise is taken for independent, as a sensor's is.
    """
    inverses = []
    for floor in floors:
        here = chroma.value * max(
            1 + chroma.growth * (floor.brightness - chroma.brightness) / unit, 0.04
        )
        is_independent = floor.high - floor.texture < 1.15 * here / _INDEPENDENT < 1.5 * floor.high
        inverses.append(1 / _INDEPENDENT if is_independent else floor.variance / here)
    return 1 / max(_mean_of_lowest(inverses), 1 / _MOST_CHROMA)


def _mean_of_lowest(values: Sequence[float]) -> float:
    """Return the mean of those that are near the least. Texture has raised the others."""
    lowest = [value for value in values if value <= _ALIKE * min(values)]
    return sum(lowest) / len(lowest)


def _mean_powers(mixtures: NDArray[Any], blocks: Blocks) -> NDArray[np.float32]:
    """Return the mean `Spectra.powers` of some ``(k, 3)`` mixtures of red, green and blue."""
    bands = blocks.pixels.bands
    planes = (mixtures.astype(bands.dtype) @ bands.reshape(3, -1)).reshape(-1, *bands.shape[1:])
    return np.asarray(np.mean([spectra(each, blocks.unit).powers for each in planes], axis=0))
