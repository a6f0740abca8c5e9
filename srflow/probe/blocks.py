"""Blocks of 8 x 8 pixels, spread evenly over an image, and their spectra."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.probe.blas import serial_product
from srflow.probe.sample import Sample

SIDE = 8

#: For each DCT coefficient, the sum of its frequencies down and across.
FREQUENCY = np.add.outer(np.arange(SIDE), np.arange(SIDE)).ravel()

_MOST_BLOCKS = 640


@functools.cache
def dct_basis() -> NDArray[np.float32]:
    """Return the orthonormal ``(64, 64)`` matrix from a block's pixels to its coefficients."""
    cosines = np.cos(np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5) * np.pi / SIDE) / 2
    cosines[0] /= np.sqrt(2)
    return np.kron(cosines, cosines).T.astype(np.float32, order="C")


class Blocks:
    """An even sample of the bands that a `Sample` looks at. Blocks with a hole are left out.

    Parameters
    ----------
    sample : Sample
    pixels : (rows, columns, bands) ndarray
    unit : float
        A typical difference between the pixels.

    Attributes
    ----------
    pixels : (n, 64, bands) ndarray
    luma : (n, 64) float
    unit : float
    powers : (n, 64) float32
        The squares of the luma's coefficients, in units of ``unit ** 2``.
    """

    def __init__(self, sample: Sample, pixels: NDArray[Any], unit: float) -> None:
        down, across, bands = len(pixels) // SIDE, pixels.shape[1] // SIDE, pixels.shape[2]
        grid = pixels[: down * SIDE, : across * SIDE].reshape(down, SIDE, across, SIDE, bands)
        count = min(down * across, _MOST_BLOCKS)
        places = np.arange(count) * (down * across) // max(count, 1)
        rows, columns = np.divmod(places, max(across, 1))
        if count < down * across:  # An even step could keep to a few columns.
            columns = (columns + rows * math.isqrt(across + 7) ** 3 + rows**2) % across
        picked = grid[rows, :, columns].reshape(count, SIDE**2, bands)
        luma = sample.luma_of(picked)
        whole = ~np.isnan(luma.sum(axis=1))
        self.pixels, self.luma, self.unit = picked[whole], luma[whole], unit
        self.powers = self.powers_of(self.luma)

    def powers_of(self, planes: NDArray[Any]) -> NDArray[np.float32]:
        """Return the squared coefficients of ``(n, 64)`` values, in units of ``unit ** 2``."""
        differences = ((planes - planes[:, :1]) / self.unit).clip(-1e9, 1e9).astype(np.float32)
        return np.square(serial_product(differences, dct_basis()))
