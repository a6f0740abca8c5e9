"""Tell how coarsely a JPEG was quantised, from its table or from its decoded pixels.

Both ways measure the steps of the same 14 frequencies, so they agree on the same picture.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.probe.blas import serial_product
from srflow.probe.sample import Sample

_BLOCK = 8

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


def kind_of_table(table: tuple[int, ...]) -> str | None:
    """Return the kind of JPEG that a luma table makes, or None if its loss is negligible."""
    return _kind(sum(table[v * _BLOCK + u] for v, u in _FREQUENCIES) / _STANDARD_STEPS.sum())


def kind_of_lattice(sample: Sample) -> str | None:
    """Return the kind of JPEG that the pixels were decoded from, or None if there is no sign.

    The DCT coefficients of a decoded block lie, but for rounding, on multiples of their steps.
    """
    counts = _histograms(_coefficients(sample))
    evidence = serial_product(counts, _log_likelihoods())
    on_lattice = evidence.max(axis=1) > _CONVINCING
    if np.count_nonzero(on_lattice) < _FEWEST_LATTICES:
        return None
    steps = _STEPS[evidence[on_lattice].argmax(axis=1)]
    return _kind(steps.sum() / _STANDARD_STEPS[on_lattice].sum())


def _kind(coarseness: float) -> str | None:
    if coarseness < _NEGLIGIBLE:
        return None
    return "jpeg-high" if coarseness < _COARSE else "jpeg-low"


def _coefficients(sample: Sample) -> NDArray[np.float32]:
    """Return the magnitudes ``(blocks, 14)`` of distinct blocks, in levels of the file."""
    tiles, rows, columns = sample.luma.shape
    down, across = rows // _BLOCK, columns // _BLOCK
    blocks = sample.luma[:, : down * _BLOCK, : across * _BLOCK]
    blocks = blocks.reshape(tiles, down, _BLOCK, across, _BLOCK).swapaxes(2, 3)
    blocks = blocks.reshape(-1, _BLOCK**2)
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
    cosines = np.cos(np.outer(np.arange(_BLOCK), np.arange(_BLOCK) + 0.5) * np.pi / _BLOCK) / 2
    cosines[0] /= np.sqrt(2)
    return np.array([np.outer(cosines[v], cosines[u]).ravel() for v, u in _FREQUENCIES], "f4").T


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
