"""Fit pages to what a format can hold, saying what is lost and refusing what would mislead."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.errors import ImageError
from srflow.formats import geo
from srflow.formats.descriptions import is_imagej, is_ome
from srflow.formats.page import OutputPage
from srflow.formats.strips import regroup, rows_per_piece
from srflow.formats.table import Format, Holds

Warn = Callable[[str], object]


def conform(pages: Sequence[OutputPage], target: Format, warn: Warn) -> list[OutputPage]:
    """Convert pages to what `target` holds, or raise `ImageError`. No strip is taken yet."""
    is_animation = pages[0].metadata.delay is not None
    if len(pages) > 1 and is_animation and Holds.FRAMES not in target.holds:
        if Holds.PAGES not in target.holds:
            raise _refusal(target, f"an animation of {len(pages)} frames", "WebP, PNG or GIF")
        warn(f"{target.name} holds the frames as pages, without their timing")
    elif len(pages) > 1 and not is_animation and Holds.PAGES not in target.holds:
        raise _refusal(target, f"{len(pages)} pages")
    if Holds.ANY_BANDS in target.holds:
        converted = list(pages)
    else:
        converted = [_conform_pixels(page, target, warn) for page in pages]
    for loss in _lost_metadata(pages[0], target):
        warn(f"{target.name} cannot hold {loss}")
    return converted


def _refusal(target: Format, what: str, instead: str = "TIFF") -> ImageError:
    return ImageError(f"{target.name} cannot hold {what}; use {instead}")


def _conform_pixels(page: OutputPage, target: Format, warn: Warn) -> OutputPage:
    raster, colour = page.raster, page.metadata.colour
    if raster.dtype not in (np.uint8, np.uint16):
        raise _refusal(target, f"{raster.dtype} samples")
    if colour == "lab" or (colour == "cmyk" and (Holds.CMYK not in target.holds or raster.alpha)):
        raise _refusal(
            target, "Lab" if colour == "lab" else "CMYK" + " with alpha" * bool(raster.alpha)
        )
    if raster.bands - bool(raster.alpha) != (4 if colour else 3 if raster.rgb else 1):
        raise _refusal(target, f"{raster.bands} bands")

    if page.metadata.colormap is not None:
        palette = (page.metadata.colormap.T >> 8).astype(np.uint8)
        rgb = {"bands": 3, "dtype": palette.dtype, "rgb": True, "alpha": None}
        page = _map(page, lambda strip: palette[strip[..., 0]], **rgb)
    if page.raster.alpha == "premultiplied":
        page = _map(page, _unpremultiply, alpha="straight")
    if page.raster.alpha and Holds.ALPHA not in target.holds:
        warn(f"{target.name} cannot hold alpha, so the picture is laid over white")
        page = _map(page, _lay_over_white, bands=page.raster.bands - 1, alpha=None)
    if page.raster.dtype == np.uint16 and Holds.SIXTEEN_BITS not in target.holds:
        warn(f"{target.name} cannot hold 16 bits, so they are rounded to 8")
        page = _map(page, _to_eight_bits, dtype=np.dtype(np.uint8))
    return page


def _lost_metadata(page: OutputPage, target: Format) -> list[str]:
    metadata, is_tiff = page.metadata, target.name == "TIFF"
    tags = metadata.georeference.tags if metadata.georeference else {}
    is_calibrated = is_ome(metadata.description) or is_imagej(metadata.description)
    has_palette = metadata.colormap is not None
    losses = {
        "its ICC profile": Holds.PROFILE not in target.holds and metadata.icc,
        "its EXIF or XMP": Holds.METADATA not in target.holds and (metadata.exif or metadata.xmp),
        "its gamma or colour space": target.name != "PNG" and metadata.needs_colour_chunks,
        "its coordinate system": not is_tiff and geo.KEYS in tags,
        "its palette": Holds.ANY_BANDS in target.holds and not is_tiff and has_palette,
        "its no-data value": Holds.ANY_BANDS not in target.holds and page.raster.nodata is not None,
        "its OME or ImageJ settings": Holds.PAGES not in target.holds and is_calibrated,
    }
    return [name for name, is_lost in losses.items() if is_lost]


def _map(
    page: OutputPage, convert: Callable[[NDArray[Any]], NDArray[Any]], **changes: Any
) -> OutputPage:
    """Convert small pieces, so that temporary arrays stay small, and change the raster to match."""
    pieces = regroup(page, rows_per_piece(page.raster))
    return replace(page, raster=replace(page.raster, **changes), strips=map(convert, pieces))


def _unpremultiply(strip: NDArray[Any]) -> NDArray[Any]:
    white, alpha = np.iinfo(strip.dtype).max, strip[..., -1:]
    colour = strip[..., :-1] * (np.float32(white) / np.maximum(alpha, 1))
    return np.dstack((np.rint(np.minimum(colour, white)).astype(strip.dtype), alpha))


def _lay_over_white(strip: NDArray[Any]) -> NDArray[Any]:
    white = np.float32(np.iinfo(strip.dtype).max)
    blended = white - (white - strip[..., :-1]) * (strip[..., -1:] / white)
    return np.asarray(np.rint(blended), strip.dtype)


def _to_eight_bits(strip: NDArray[Any]) -> NDArray[Any]:
    return ((strip.astype(np.uint32) + 128) // 257).astype(np.uint8)
