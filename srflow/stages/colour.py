"""Mix red, green and blue into the planes that are super-resolved, and their detail back.

Bicubic and the mixing are both linear. So mixing, enlarging, adding detail and mixing back equals
enlarging red, green and blue, and adding to each its share of the detail.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.errors import PluginError
from srflow.kernels.pixels import MAX_MODEL_SCALE, Merging, mix
from srflow.stages.base import Stage, Tile, with_contiguous_rows
from srflow.stages.sweep import Sweep

#: The shares of red, green and blue in luma (ITU-R BT.601).
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])

#: From red, green and blue to JPEG's Y, Cb and Cr, without their offsets.
YCBCR = np.array([LUMA_WEIGHTS, *((np.eye(3)[[2, 0]] - LUMA_WEIGHTS) / [[1.772], [1.402]])])
YCBCR_TO_RGB = np.linalg.inv(YCBCR)

#: A 3 x 3 matrix, whose rows mix red, green and blue into planes.
Colours = tuple[tuple[float, ...], ...]


def as_colours(matrix: NDArray[Any]) -> Colours:
    """Convert a ``(3, 3)`` array to `Colours`, which can be hashed and stored."""
    return tuple(map(tuple, matrix.tolist()))


class ColourSplit(Stage):
    """Pick the planes to super-resolve: mixtures of red, green and blue, and every other band.

    Parameters
    ----------
    rgb : bool
        Whether the first three bands are red, green and blue.
    gain : float
        Multiplies the planes.
    opaque : float, optional
        The largest alpha, if the last band is alpha. It is left out of a tile that is wholly clear
        or wholly opaque, where `FinishAlpha` would discard its detail.
    colours : (3, 3) nested tuple of float, optional
        The mixtures. By default there is only one, the luma.
    """

    reads = {"image": 0}
    writes = "luma"

    def __init__(
        self,
        *,
        rgb: bool = False,
        gain: float = 1.0,
        opaque: float | None = None,
        colours: Colours | None = None,
    ) -> None:
        self.rgb, self.gain, self.opaque = rgb, gain, opaque
        self._mixtures = np.array(colours or [LUMA_WEIGHTS]) * gain

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(planes, rows, columns)`` in the image's type."""
        image = with_contiguous_rows(tile["image"])
        level = image[-1, 0, 0]
        if self.opaque is not None and level in (0, self.opaque) and (image[-1] == level).all():
            image = image[:-1]
        if not self.rgb:
            return image if self.gain == 1 else image * self.gain
        count = len(self._mixtures)
        luma = tile.empty((len(image) - 3 + count, *image.shape[1:]), image.dtype)
        for weights, plane in zip(self._mixtures.astype(image.dtype), luma, strict=False):
            mix(image, weights, plane)
        if len(image) > 3:
            np.multiply(image[3:], self.gain, out=luma[count:])
        return luma


class ColourMerge(Stage):
    """Add each plane's detail to the enlarged bands that it came from.

    Parameters
    ----------
    scale : int
    rgb, gain, colours
        As given to `ColourSplit`.
    """

    reads = {"enlarged": 0, "detail": 0}
    writes = "image"

    def __init__(
        self, scale: int, *, rgb: bool = False, gain: float = 1.0, colours: Colours | None = None
    ) -> None:
        self.scale, self.rgb, self.gain = scale, rgb, gain
        self._colours = (3 if colours else 1) if rgb else 0
        self._mixing = (np.linalg.inv(colours) if colours else np.ones((3, 3))) / gain

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``."""
        return Sweep(merge=self)(tile)

    def merging(self, tile: Tile, row: NDArray[Any]) -> Merging:
        """Return what the sweep adds to each ``(bands, stripe)`` row."""
        detail, scale = tile["detail"], self.scale
        planes = len(row) - 3 * self.rgb + self._colours
        if detail.ndim != 4 or len(detail) > planes or detail.shape[3] < scale**2:
            raise PluginError(
                f"'detail' must have the shape ({planes}, rows, columns, {scale**2}), "
                f"not {detail.shape}"
            )
        colours = min(self._colours, len(detail))  # A plugin may give the luma's detail alone.
        return Merging(
            detail=with_contiguous_rows(detail, np.float32),
            scale=scale,
            colours=colours,
            mixing=(self._mixing * (np.arange(3) < colours)).astype(row.dtype, order="C"),
            gain=row.dtype.type(1 / self.gain),
            top=tile.rows.start % scale,
            left=tile.columns.start % scale,
            unpacked=tile.empty((3, row.shape[1] + 3 * MAX_MODEL_SCALE), np.float32),
        )
