"""Super-resolve the luma, and leave the chroma to bicubic.

Bicubic and the conversion to YCbCr are both linear. So converting, enlarging, adding detail to Y
and converting back equals enlarging R, G and B and adding the same detail to each.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.errors import PluginError
from srflow.kernels.pixels import MAX_MODEL_SCALE, mix
from srflow.stages.base import Stage, Tile, with_contiguous_rows
from srflow.stages.sweep import RowStage, Step

#: The shares of red, green and blue in luma (ITU-R BT.601).
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])


class ColourSplit(Stage):
    """Pick the planes to super-resolve: one luma for red, green and blue, and every other band.

    Parameters
    ----------
    rgb : bool
        Whether the first three bands are red, green and blue.
    gain : float
        Multiplies the planes.
    opaque : float, optional
        The largest alpha, if the last band is alpha. It is left out of a tile that is wholly clear
        or wholly opaque, where `FinishAlpha` would discard its detail.
    """

    reads = {"image": 0}
    writes = "luma"

    def __init__(
        self, *, rgb: bool = False, gain: float = 1.0, opaque: float | None = None
    ) -> None:
        self.rgb, self.gain, self.opaque = rgb, gain, opaque

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(planes, rows, columns)`` in the image's type."""
        image = with_contiguous_rows(tile["image"])
        level = image[-1, 0, 0]
        if self.opaque is not None and level in (0, self.opaque) and (image[-1] == level).all():
            image = image[:-1]
        if not self.rgb:
            return image if self.gain == 1 else image * self.gain
        luma = tile.empty((len(image) - 2, *image.shape[1:]), image.dtype)
        mix(image, (LUMA_WEIGHTS * self.gain).astype(image.dtype), luma[0])
        if len(image) > 3:
            np.multiply(image[3:], self.gain, out=luma[1:])
        return luma


class ColourMerge(RowStage):
    """Add each plane's detail to the enlarged bands that it came from.

    Parameters
    ----------
    scale : int
    rgb, gain
        As given to `ColourSplit`.
    """

    reads = {"enlarged": 0, "detail": 0}
    writes = "image"
    step = Step.MERGE

    def __init__(self, scale: int, *, rgb: bool = False, gain: float = 1.0) -> None:
        self.scale, self.rgb, self.gain = scale, rgb, gain

    def arguments(self, tile: Tile, row: NDArray[Any]) -> tuple[Any, ...]:
        """Return the last arguments of the kernel `add_detail`."""
        detail, scale, shared = tile["detail"], self.scale, 3 if self.rgb else 1
        planes = len(row) - shared + 1
        if detail.ndim != 4 or len(detail) > planes or detail.shape[3] < scale**2:
            raise PluginError(
                f"'detail' must have the shape ({planes}, rows, columns, {scale**2}), "
                f"not {detail.shape}"
            )
        detail = with_contiguous_rows(detail, np.float32)
        unpacked = tile.empty((row.shape[1] + 3 * MAX_MODEL_SCALE,), np.float32)
        top, left = tile.rows.start % scale, tile.columns.start % scale
        return detail, scale, shared, row.dtype.type(1 / self.gain), top, left, unpacked
