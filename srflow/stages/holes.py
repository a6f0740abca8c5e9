"""No-data, NaN and infinity: fill the holes before upscaling, and cut them out again after."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels.filling import UNKNOWN, fill
from srflow.stages.base import Stage, Tile, Zoom, enlarge_blocks, trim


def find_holes(pixels: NDArray[Any], nodata: float | None, *, rgb: bool) -> NDArray[np.bool_]:
    """Return where ``(bands, rows, columns)`` pixels hold no value, in the same shape."""
    holes = np.zeros(pixels.shape, bool) if nodata is None else pixels == nodata
    if rgb:  # A saturated colour may well have the no-data value in one or two bands.
        holes[:3] = holes[:3].all(axis=0)
    if pixels.dtype.kind == "f":
        # Maps mark holes by a wide type's extremes, and an array carries no tag that says so.
        limit = np.finfo(pixels.dtype).max / 2 if pixels.itemsize > 2 else np.inf
        holes |= ~(np.abs(pixels) < limit)
    return holes


def fill_holes(planes: NDArray[Any], holes: NDArray[np.bool_], reach: int) -> None:
    """Extend the values around holes `reach` pixels into them, in place.

    The holes are ``(planes, rows, columns)``, or ``(1, rows, columns)`` if all planes share them.
    """
    for group, mask in zip(np.split(planes, len(holes)), holes, strict=True):
        if mask.any() and not mask.all():
            fill(group, np.multiply(mask, UNKNOWN, dtype=np.uint8, order="C"), reach)


class FillHoles(Stage):
    """Give holes the values around them, so that their markers bleed into nothing.

    Parameters
    ----------
    reach : int
        The halo of the stages that follow.
    nodata : float, optional
    rgb : bool
    """

    writes = "image"

    def __init__(self, reach: int, nodata: float | None, *, rgb: bool) -> None:
        self.reach, self.nodata, self.rgb = reach, nodata, rgb
        self.reads = {"image": reach, "pixels": reach}

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``, finite everywhere."""
        image, holes = tile["image"], find_holes(tile["pixels"], self.nodata, rgb=self.rgb)
        if holes.any():
            image = np.where(holes, image.dtype.type(0), image).copy()
            fill_holes(image, holes, self.reach)
        return trim(image, self.reach)


class RestoreHoles(Stage):
    """Put the markers back over exactly the area that they covered, and nowhere else.

    Parameters
    ----------
    enlargement : (Fraction, Fraction)
        The output's size over the input's.
    nodata : float, optional
    rgb : bool
    """

    reads = {"output": 0, "pixels": 0}
    writes = "output"

    def __init__(self, enlargement: Zoom, nodata: float | None, *, rgb: bool) -> None:
        self.enlargement, self.nodata, self.rgb = enlargement, nodata, rgb

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``, in the memory of ``output``."""
        output, pixels = tile["output"], tile["pixels"]
        if self.nodata is not None and (accidents := output == self.nodata).any():
            output[accidents] = _next_value(output.dtype.type(self.nodata))
        if (holes := find_holes(pixels, self.nodata, rgb=self.rgb)).any():
            markers = enlarge_blocks(pixels, tile, self.enlargement)
            np.copyto(output, markers, where=enlarge_blocks(holes, tile, self.enlargement))
        return output


def _next_value(marker: Any) -> Any:
    """Return the value next to a marker, on the side where the data usually lie."""
    if marker.dtype.kind == "f":
        return np.nextafter(marker, marker.dtype.type(0 if marker else 1))
    return marker - 1 if marker > 0 else marker + 1
