"""Tell how coarsely a JPEG was quantised, from its table or from its decoded pixels.

Both ways measure the steps of the same 14 frequencies, so they agree on the same picture.
"""

import functools
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from srflow.probe.blas import serial_product
from srflow.probe.blocks import SIDE, dct_basis
from srflow.probe.sample import Sample
from srflow.stages.colour import YCBCR

#: The kinds of source that are compressed, each with the coarseness of a typical one.
KINDS = {"jpeg-high": 0.2, "jpeg-low": 0.6}

#: The lowest frequencies, (down, across), which are seldom all rounded to zero.
_FREQUENCIES = [(v, u) for v in range(5) for u in range(5 - v)][1:]

#: Their steps in the example table of the JPEG standard, which libjpeg calls quality 50.
_STANDARD_STEPS = np.array([11, 10, 16, 24, 12, 12, 14, 19, 14, 13, 16, 14, 17, 18])

#: Steps as a share of the standard ones: between qualities 96 and 95, and between 83 and 82.
_NEGLIGIBLE, _COARSE = 0.086, 0.35

_STEPS = np.arange(2, 49)  # A larger step is found as one of its divisors.
_BINS_PER_LEVEL, _BINS = 4, 384
_MOST_BLOCKS = 320
#: How far coefficients miss the lattice, in levels, and how often: by rounding, and by clipping.
_NOISES, _STRAY_SHARE = ((0.45, 0.5), (2.0, 0.3)), 0.2
_CONVINCING = 5.0  # A log-likelihood ratio.
_FEWEST_LATTICES = 3  # Quality 96 leaves two steps above 1.
_FEWEST_FOR_HALVED = 800  # Values. Among fewer, chance makes such a difference.
_COARSER = 2.5  # An earlier lattice shows only if its steps are this many times the last one's.
_COARSEST = 2.5  # Quality 20, the lowest that restorers are trained on.


def coarseness_of_quality(quality: float) -> float:
    """Return the steps of libjpeg's table at a quality, as a share of the standard ones."""
    return 50 / quality if quality < 50 else 2 - quality / 50


def jpeg_levels(coarseness: float, *, halved: bool) -> tuple[float, float]:
    """Return what a restorer is told of a JPEG's luma and chroma, in levels of its file."""
    luma = 5 * min(max(coarseness, _NEGLIGIBLE), _COARSEST) ** 0.6
    return luma, luma / 2 + 3 * halved


def coarseness(sample: Sample, table: tuple[int, ...] | None) -> float:
    """Return the steps of the coarsest JPEG that the pixels went through, or 0 if negligible.

    The DCT coefficients of a decoded block lie, but for rounding, on multiples of their steps.
    Saved again at a finer quality, they still lie near them.
    """
    found = 0.0
    if table:
        found = sum(table[v * SIDE + u] for v, u in _FREQUENCIES) / _STANDARD_STEPS.sum()
    evidence = serial_product(_histograms(_coefficients(sample)), _log_likelihoods())
    if found < _NEGLIGIBLE:
        found = _lattice(evidence)
    coarser = np.where(_COARSER * found * _STANDARD_STEPS[:, None] < _STEPS, evidence, 0)
    found = max(found, _lattice(coarser))
    return float(found) if found >= _NEGLIGIBLE else 0.0


def kind_of(coarseness: float) -> str | None:
    """Return the one of `KINDS` that a coarseness falls in, if any."""
    if not coarseness:
        return None
    return "jpeg-high" if coarseness < _COARSE else "jpeg-low"


def chroma_storage(sample: Sample, step: float) -> Literal["none", "full", "halved", "unclear"]:
    """Tell how the chroma of RGB pixels was stored, given one level's `step`.

    Where a decoder has doubled the rows, every other third difference down a column is zero.
    """
    rgb = sample.tiles[:, :, ::3, :3].astype(sample.luma.dtype)
    rgb = (rgb - rgb[:, :1, :, :1]) / step
    rgb[np.isnan(sample.luma[:, :, ::3])] = np.nan
    if not (np.abs(rgb[..., 0] - rgb[..., 2]) > 0).any():
        return "none"
    luma, _, red = np.einsum("pc,nyxc->pnyx", YCBCR.astype(rgb.dtype), rgb)
    if red.shape[1] < 2 * SIDE:
        return "unclear"
    (least, most), of_luma = _phases(red), _phases(luma)
    if red.size >= _FEWEST_FOR_HALVED and most > 1.4 * least and of_luma[1] < 1.2 * of_luma[0]:
        return "halved"
    # Rounding alone leaves about 1.3.
    return "full" if least > 2 and most < 1.15 * least else "unclear"


def _phases(planes: NDArray[Any]) -> list[float]:
    """Return the mean sizes of the third differences in even and in odd rows, the lesser first."""
    sizes = np.abs(np.diff(planes, 3, axis=1))
    sizes[np.isnan(sizes)] = 0
    return sorted(float(sizes[:, first::2].mean()) for first in (0, 1))


def _lattice(evidence: NDArray[np.float32]) -> float:
    """Return the coarseness of the steps that have the most evidence, or 0 if few convince."""
    on_lattice = evidence.max(axis=1) > _CONVINCING
    if np.count_nonzero(on_lattice) < _FEWEST_LATTICES:
        return 0.0
    steps = _STEPS[evidence[on_lattice].argmax(axis=1)]
    return float(steps.sum() / _STANDARD_STEPS[on_lattice].sum())


def _coefficients(sample: Sample) -> NDArray[np.float32]:
    """Return the magnitudes ``(blocks, 14)`` of distinct blocks, in levels of the file."""
    tiles, rows, columns = sample.luma.shape
    down, across = rows // SIDE, columns // SIDE
    blocks = sample.luma[:, : down * SIDE, : across * SIDE]
    blocks = blocks.reshape(tiles, down, SIDE, across, SIDE).swapaxes(2, 3)
    blocks = blocks.reshape(-1, SIDE**2)
    blocks = blocks[:: len(blocks) // _MOST_BLOCKS + 1]
    levels = ((blocks - blocks[:, :1]) / sample.level_step()).astype(np.float32, copy=False)
    magnitudes = np.abs(serial_product(levels, _basis()))
    # Artwork repeats its blocks, and one value many times over would pass for a lattice.
    _, distinct = np.unique(np.rint(np.einsum("ij->i", magnitudes) * 64), return_index=True)
    return magnitudes[distinct]


def _histograms(magnitudes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Count each frequency's magnitudes, ``(14, bins)``. Bin 0 takes holes and huge ones too."""
    places = magnitudes * _BINS_PER_LEVEL
    bins = np.where(places < _BINS, places, 0).astype(np.intp) + np.arange(places.shape[1]) * _BINS
    counts = np.bincount(bins.ravel(), minlength=bins.shape[1] * _BINS)
    return counts.reshape(-1, _BINS).astype(np.float32)


@functools.cache
def _basis() -> NDArray[np.float32]:
    return dct_basis()[:, [v * SIDE + u for v, u in _FREQUENCIES]]


@functools.cache
def _log_likelihoods() -> NDArray[np.float32]:
    """Return how much likelier each bin is on each step's lattice than on none."""
    steps = _STEPS.astype(np.float32)
    values: Any = (np.arange(_BINS, dtype=np.float32)[:, None] + 0.5) / _BINS_PER_LEVEL
    misses = np.abs(values - np.rint(values / steps) * steps)
    density = _STRAY_SHARE
    for noise, share in _NOISES:
        bell = np.exp(-0.5 * np.minimum(misses / noise, 8) ** 2)
        density = density + share * bell / bell.mean(axis=0)
    ratios: NDArray[np.float32] = np.log(density)
    # Zero is on every lattice, and is common without one.
    np.minimum(ratios, 0, out=ratios, where=values < steps / 2)
    return ratios
