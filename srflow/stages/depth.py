"""From the input's type to floats, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels.pixels import quantise
from srflow.stages.base import Stage, Tile, with_contiguous_rows


class ToFloat(Stage):
    """Copy the pixels into planes of a float type with more precision than their own."""

    reads = {"pixels": 0}
    writes = "image"

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``: float32 for up to 16 bits, else float64."""
        pixels = tile["pixels"]
        image = tile.empty(pixels.shape, np.float32 if pixels.itemsize <= 2 else np.float64)
        image[...] = pixels
        return image


class Quantise(Stage):
    """Convert to the output's type. Integers are rounded and clipped; floats are not."""

    reads = {"image": 0}
    writes = "output"

    def __init__(self, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)
        limits = np.finfo(self.dtype) if self.dtype.kind == "f" else np.iinfo(self.dtype)
        self._lowest, self._highest = float(limits.min), float(limits.max)
        if self._highest > limits.max:  # The largest 64-bit integers round up, out of range.
            self._highest = float(np.nextafter(self._highest, 0))

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``, as a view of interleaved pixels."""
        image = with_contiguous_rows(tile["image"])
        bands, rows, columns = image.shape
        output = tile.empty((rows, columns, bands), self.dtype)
        if self.dtype.kind == "f":  # Only keeps an overshoot from becoming infinite.
            np.clip(image, self._lowest, self._highest, out=output.transpose(2, 0, 1))
        else:
            working = image.dtype.type
            quantise(bands)(image, working(self._lowest), working(self._highest), output)
        return output.transpose(2, 0, 1)
