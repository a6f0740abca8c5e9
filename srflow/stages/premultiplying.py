"""Reduce an image with alpha, so that each pixel's colour counts by how much of it shows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.stages.base import Stage, Tile

#: Dividing by a smaller share of full alpha would only magnify the filter's ringing.
_FAINTEST = 2.0**-12


class Premultiply(Stage):
    """Multiply the colour by alpha, whose largest value is `opaque`."""

    reads = {"image": 0}
    writes = "image"

    def __init__(self, opaque: float) -> None:
        self.opaque = opaque

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``."""
        image = tile["image"]
        result = tile.empty(image.shape, image.dtype)
        np.multiply(image[:-1], image[-1] / self.opaque, out=result[:-1])
        result[-1] = image[-1]
        return result


class Unpremultiply(Stage):
    """Divide the colour by alpha again, and bring alpha back between 0 and `opaque`."""

    reads = {"image": 0}
    writes = "image"

    def __init__(self, opaque: float, *, clips_colour: bool) -> None:
        self.opaque, self.clips_colour = opaque, clips_colour

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``, in the memory of the field that it reads."""
        image = tile["image"]
        image[:-1] /= np.maximum(image[-1] / self.opaque, _FAINTEST)
        clipped = image if self.clips_colour else image[-1]
        np.clip(clipped, 0, self.opaque, out=clipped)
        return image
