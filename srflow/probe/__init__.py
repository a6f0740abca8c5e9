"""Judge a whole image by its header and a bounded number of its first rows.

A file that streams offers nothing else, so arrays are judged the same way.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.probe.source import judge_source
from srflow.raster import Pixels, Raster

_MOST_PIXELS = 8 << 20
_MOST_BYTES = 32 << 20
_FEWEST_ROWS = 32

#: Between these magnitudes, float32 has room to spare for features and their squares.
_SAFE_MAGNITUDES = 2.0**-20, 2.0**30


class Probe:
    """Answers questions about an image. It reads pixels only if a question needs them."""

    def __init__(self, raster: Raster, pixels: Pixels) -> None:
        self.raster, self._pixels = raster, pixels
        self._head: NDArray[Any] | None = None

    @property
    def head(self) -> NDArray[Any]:
        """The first rows, ``(rows, width, bands)``."""
        # On Python 3.11, `cached_property` would make all threads' images wait for one lock.
        if self._head is None:
            height, width, bands = self.raster.shape
            budget = min(_MOST_PIXELS, _MOST_BYTES // (bands * self.raster.dtype.itemsize))
            rows = min(height, max(budget // width, _FEWEST_ROWS))
            self._head = np.asarray(self._pixels[0:rows, 0:width])
        return self._head

    def source(self) -> str:
        """Return the kind of source that the image seems to be."""
        return judge_source(self.raster, lambda: self.head)

    def gain(self, value_range: tuple[float, float] | None, *, exact: bool) -> float:
        """Return the factor that brings the values into the range that the models work in.

        Parameters
        ----------
        value_range : (float, float), optional
        exact : bool
            Whether white must become 1. Otherwise, only extreme magnitudes are moved, and by a
            power of two, which changes no digit.
        """
        dtype = self.raster.dtype
        if exact:
            limits = (0, 1) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            black, white = value_range or limits
            return 1 / (white - black)
        if dtype.itemsize <= 2:
            return 1.0
        values = np.abs(self._sample(), dtype=np.float64)
        values = values[np.isfinite(values) & (values > 0)]
        typical = float(np.median(values)) if values.size else 1.0
        if _SAFE_MAGNITUDES[0] < typical < _SAFE_MAGNITUDES[1]:
            return 1.0
        return math.ldexp(1, max(-1000, min(-math.frexp(typical)[1], 1000)))

    def alpha_is_plausible(self) -> bool:
        """Tell whether the last band can be coverage: in floats, that lies between 0 and 1."""
        if self.raster.dtype.kind != "f":
            return True
        alpha = self._sample()[..., -1]
        return not ((alpha < 0) | (alpha > 1)).any()

    def _sample(self) -> NDArray[Any]:
        """Return up to 128 x 128 pixels, spread over the head, without the no-data markers."""
        rows, columns, _ = self.head.shape
        sample = self.head[:: math.ceil(rows / 128), :: math.ceil(columns / 128)]
        nodata = self.raster.nodata
        return sample if nodata is None else np.where(sample == nodata, 0, sample)
