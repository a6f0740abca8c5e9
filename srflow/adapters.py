"""Pillow and pyvips images, to pixels and back. Neither library is imported until one is met."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.raster import Raster, describe_array

#: Takes what the bands mean and ``(height, width, bands)`` pixels, and returns larger ones.
Enlarge = Callable[[Raster, NDArray[Any]], NDArray[Any]]

_VIPS_RGB = ("srgb", "rgb", "rgb16", "scrgb")


def through_pillow(image: Any, enlarge: Enlarge) -> Any:
    """Upscale a Pillow image. Its mode stays, unless that cannot hold in-between values."""
    from PIL import Image, ImageMode

    # No mode has alpha beside deep samples, so there the transparent value marks holes.
    clear, is_deep = image.info.get("transparency"), image.mode[0] in "IF"
    has_colour_key = clear is not None and not is_deep
    if image.mode in ("1", "P", "PA", "HSV", "LAB", "RGBX") or has_colour_key:
        base = "L" if image.mode in ("1", "L") else "RGB"
        image = image.convert(base + "A" * image.has_transparency_data)
    pixels, last = np.asarray(image), ImageMode.getmode(image.mode).bands[-1]
    tables = getattr(image, "quantization", None)
    raster = dataclasses.replace(
        describe_array(pixels.shape, pixels.dtype),
        rgb=image.mode.startswith("RGB"),
        alpha="straight" if last == "A" else "premultiplied" if last == "a" else None,
        nodata=clear if is_deep else None,
        jpeg_table=tuple(tables[min(tables)]) if tables else None,
    )
    output = enlarge(raster, pixels.reshape(raster.shape)).astype(pixels.dtype, copy=False)
    result = Image.frombytes(image.mode, output.shape[1::-1], output.tobytes())
    result.info = dict(image.info)
    if "dpi" in image.info:
        across, down = image.info["dpi"]
        zoom = result.width / image.width, result.height / image.height
        result.info["dpi"] = float(across) * zoom[0], float(down) * zoom[1]
    return result


def through_vips(image: Any, enlarge: Enlarge) -> Any:
    """Upscale a pyvips image in memory, frame by frame. Its metadata stays."""
    import pyvips

    pixels = image.numpy().reshape(-1, image.get_page_height(), image.width, image.bands)
    raster = dataclasses.replace(
        describe_array(pixels.shape[1:], pixels.dtype),
        rgb=image.bands >= 3 and image.interpretation in _VIPS_RGB,
        alpha="straight" if image.hasalpha() else None,
    )
    frames = [enlarge(raster, frame) for frame in pixels]
    height, width, _ = frames[0].shape
    result = pyvips.Image.new_from_array(np.concatenate(frames)).copy(
        interpretation=image.interpretation,
        xres=image.xres * width / raster.width,
        yres=image.yres * height / raster.height,
    )
    for name in set(image.get_fields()) - set(result.get_fields()):
        result.set_type(image.get_typeof(name), name, image.get(name))
    if image.get_typeof("page-height"):
        result.set("page-height", height)
    return result
