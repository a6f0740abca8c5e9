"""Upscale an image that is in memory."""

import numbers
import os
import sys
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from srflow.adapters import through_pillow, through_vips
from srflow.axes import ChannelAxis, Layout, upscale_frames
from srflow.engine.upscaler import upscale_pixels
from srflow.errors import UsageError
from srflow.methods.model import Model
from srflow.options import Alpha, Edges, Options
from srflow.raster import Raster

Image = TypeVar("Image")


def upscale(
    image: Image,
    scale: float | None = None,
    method: str = "jor",
    *,
    model: Model | str | os.PathLike[str] | None = None,
    source: str = "auto",
    denoise: float = 0.0,
    threads: int | None = None,
    tile: int | None = None,
    width: int | None = None,
    height: int | None = None,
    channel_axis: ChannelAxis = "auto",
    alpha: Alpha | None = None,
    edges: Edges = "mirror",
    value_range: tuple[float, float] | None = None,
) -> Image:
    """Upscale an image.

    Parameters
    ----------
    image : (H, W), (H, W, C) or (..., H, W) ndarray, Dask array, Pillow image or pyvips image
        Of any integer or float type. In an array, the first 3 of 3 or 4 bands are RGB. It is never
        modified.
    scale : float, optional
        From 1 to 8. Defaults to the scale of `model`, else to 2.
    method : str
        A name that ``srflow methods`` lists.
    channel_axis : int or None, optional
        The axis of an array's bands, or None if it has none. The last two other axes are rows and
        columns, and any before them are a batch or a stack. By default, an array must be (H, W) or
        (H, W, C). A last axis of up to 4 holds bands even with None.
    alpha : {"coverage", "separate"}, optional
        Whether the last of 2 or 4 bands hides the colour under it, or is data. By default it is
        coverage in 8 bits, in a Pillow or pyvips image that says so, and in an array in which over
        a quarter of what it shows is fully opaque.
    model, source, denoise, threads, tile, width, height, edges, value_range : optional
        See `Options`.

    Returns
    -------
    image, with H * scale rows and W * scale columns
        Of the same class and type. Integers are rounded and clipped; floats are not. A Dask array
        stays lazy.

    Examples
    --------
    >>> upscale(np.zeros((20, 30, 3), np.uint8), 3).shape
    (60, 90, 3)
    """
    if not isinstance(scale, numbers.Real | None):
        raise UsageError(f"scale is one number for both axes, not {scale!r}")
    options = Options(
        scale=scale,
        width=width,
        height=height,
        method=method,
        model=model,
        source=source,
        denoise=denoise,
        alpha=alpha or "coverage",
        edges=edges,
        value_range=value_range,
        threads=threads,
        tile=tile,
    )
    return cast(Image, _upscale(image, options, channel_axis, judges_alpha=alpha is None))


def _upscale(image: Any, options: Options, channel_axis: ChannelAxis, *, judges_alpha: bool) -> Any:
    def enlarge(raster: Raster, pixels: NDArray[Any]) -> NDArray[Any]:
        return upscale_pixels(raster, pixels, options)

    for module, adapter in (("PIL.Image", through_pillow), ("pyvips", through_vips)):
        if _is_a(image, module, "Image"):
            if channel_axis not in ("auto", None, -1, 2):
                raise UsageError(f"a {module} image has its bands last; leave out channel_axis")
            return adapter(image, enlarge)
    if isinstance(image, str | os.PathLike):
        raise UsageError("upscale takes pixels; for a file, call srflow.upscale_file")
    if _is_a(image, "numpy.ma", "MaskedArray"):
        raise UsageError("a mask would be ignored; mark holes by image.astype(float).filled(nan)")
    if _is_a(image, "dask.array", "Array"):
        from srflow.cluster.arrays import upscale_lazily

        return upscale_lazily(image, options, channel_axis, judges_alpha)
    array = np.asarray(image)
    layout = Layout.of(array.shape, channel_axis)
    output = upscale_frames(layout.bands_last(array), options, judges_alpha)
    return np.ascontiguousarray(layout.restored(output))


def _is_a(image: object, module: str, name: str) -> bool:
    """Test for a library's class without importing it: whoever made the image already has."""
    return isinstance(image, getattr(sys.modules.get(module), name, ()))
