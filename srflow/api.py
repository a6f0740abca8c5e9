"""Upscale an image that is in memory."""

import os
import sys
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from srflow.adapters import through_pillow, through_vips
from srflow.engine.upscaler import upscale_pixels
from srflow.errors import UsageError
from srflow.methods.model import Model
from srflow.options import Alpha, Edges, Options
from srflow.raster import Raster, describe_array

Image = TypeVar("Image")


def upscale(
    image: Image,
    scale: float | None = None,
    method: str = "jor",
    *,
    model: Model | str | os.PathLike[str] | None = None,
    source: str = "auto",
    threads: int | None = None,
    tile: int | None = None,
    width: int | None = None,
    height: int | None = None,
    alpha: Alpha = "coverage",
    edges: Edges = "mirror",
    value_range: tuple[float, float] | None = None,
) -> Image:
    """Upscale an image.

    Parameters
    ----------
    image : (H, W) or (H, W, C) ndarray, Dask array, Pillow image or pyvips image
        Of any integer or float type. In an array, 3 bands are RGB, and the last of 2 or 4 is
        alpha. It is never modified.
    scale : float, optional
        From 1 to 8. Defaults to the scale of `model`, else to 2.
    method : str
        A name that ``srflow methods`` lists.
    model, source, threads, tile, width, height, alpha, edges, value_range : optional
        See `Options`.

    Returns
    -------
    (H * scale, W * scale) or (H * scale, W * scale, C) image
        Of the same class and type. Integers are rounded and clipped; floats are not. A Dask array
        stays lazy.

    Examples
    --------
    >>> upscale(np.zeros((20, 30, 3), np.uint8), 3).shape
    (60, 90, 3)
    """
    options = Options(
        scale=scale,
        width=width,
        height=height,
        method=method,
        model=model,
        source=source,
        alpha=alpha,
        edges=edges,
        value_range=value_range,
        threads=threads,
        tile=tile,
    )
    return cast(Image, _upscale(image, options))


def _upscale(image: Any, options: Options) -> Any:
    def enlarge(raster: Raster, pixels: NDArray[Any]) -> NDArray[Any]:
        return upscale_pixels(raster, pixels, options)

    if _is_a(image, "dask.array", "Array"):
        from srflow.cluster.arrays import upscale_lazily

        return upscale_lazily(image, options)
    if _is_a(image, "PIL.Image", "Image"):
        return through_pillow(image, enlarge)
    if _is_a(image, "pyvips", "Image"):
        return through_vips(image, enlarge)
    if isinstance(image, str | os.PathLike):
        raise UsageError("upscale takes pixels; for a file, call srflow.upscale_file")
    if _is_a(image, "numpy.ma", "MaskedArray"):
        raise UsageError("a mask would be ignored; mark holes by image.astype(float).filled(nan)")
    array = np.asarray(image)
    raster = describe_array(array.shape, array.dtype)
    output = enlarge(raster, array.reshape(raster.shape))
    return output.reshape(output.shape[: array.ndim]).astype(array.dtype, copy=False)


def _is_a(image: object, module: str, name: str) -> bool:
    """Test for a library's class without importing it: whoever made the image already has."""
    return isinstance(image, getattr(sys.modules.get(module), name, ()))
