"""Present a TIFF's samples as grey, RGB, CMYK, Lab or plain bands."""

import io
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from srflow.errors import ImageError
from srflow.formats.metadata import Metadata
from srflow.formats.page import DecodedOnDemand, Page
from srflow.formats.tiff import tags
from srflow.formats.tiff.layout import Plane, find_planes
from srflow.formats.tiff.pixels import Segments, segment_size
from srflow.raster import Raster

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_RGB = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
_LAB = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)
_Alpha = Literal["straight", "premultiplied"]
_ALPHAS: dict[int, _Alpha] = {
    EXTRASAMPLE.UNASSALPHA: "straight",
    EXTRASAMPLE.ASSOCALPHA: "premultiplied",
}
_DECODED_TO_RGB = (COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_LOSSY = (*_DECODED_TO_RGB, COMPRESSION.OJPEG)


def read(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a TIFF file's full-size pages."""
    # tifffile would stand in for ScanImage's directories with guesses that lack their tags.
    file = resources.enter_context(TiffFile(path, is_scanimage=False))
    segments = Segments(file)
    return [_describe(path, plane, segments) for plane in find_planes(file)]


@dataclass
class _TiffPixels:
    plane: Plane
    segments: Segments
    expands_palette: bool
    threads: int = 1

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[Any]:
        page, shift, mask = self.plane
        rows, columns = range(page.imagelength)[window[0]], range(page.imagewidth)[window[1]]
        pixels = self._interpret(self.segments.read(page, shift, rows, columns, self.threads))
        if mask is None:
            return pixels
        valid = Segments(page.parent).read(mask, 0, rows, columns) > 0
        return np.dstack((pixels, valid * pixels.dtype.type(255)))

    def _interpret(self, samples: NDArray[Any]) -> NDArray[Any]:
        page = self.plane.page
        if samples.dtype == bool:
            samples = samples.view(np.uint8)
        if self.expands_palette:
            return np.dstack((_palette(page)[samples[..., 0]], samples[..., 1:]))
        if page.photometric == PHOTOMETRIC.MINISWHITE and samples.dtype.kind == "u":
            samples[..., 0] = _white(page) - samples[..., 0]
        if page.photometric == PHOTOMETRIC.CIELAB:
            samples[..., 1:3] ^= 1 << (8 * samples.itemsize - 1)
        if _white(page) < 255 and page.photometric != PHOTOMETRIC.PALETTE:
            samples *= 255 // _white(page)
        return samples


def _describe(path: Path, plane: Plane, segments: Segments) -> Page:
    page = plane.page
    _check_supported(page)
    metadata = replace(tags.read_metadata(page), lossy=page.compression in _LOSSY)
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _DECODED_TO_RGB:
        return _describe_through_libtiff(path, page, metadata)

    assert page.dtype is not None
    is_palette = page.photometric == PHOTOMETRIC.PALETTE
    # A map's palette colours class codes, and a microscope's colours intensities.
    keeps_palette = is_palette and (page.is_geotiff or page.parent.is_imagej or page.parent.is_ome)
    expands = is_palette and not keeps_palette
    if keeps_palette:
        metadata = replace(metadata, colormap=page.colormap, classes=page.is_geotiff)
    elif page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel >= 4:
        metadata = replace(metadata, colour="cmyk")
    elif page.photometric in _LAB and page.samplesperpixel >= 3:
        metadata = replace(metadata, colour="lab")
    elif page.photometric == PHOTOMETRIC.MINISWHITE and page.dtype.kind in "if":
        metadata = replace(metadata, colour="negative")

    alpha = _alpha(page)
    if plane.mask and (alpha or page.bitspersample != 8 or keeps_palette):
        plane = plane._replace(mask=None)
        metadata = replace(metadata, warnings=(*metadata.warnings, "its mask is not carried over"))
    raster = Raster(
        page.imagelength,
        page.imagewidth,
        page.samplesperpixel + 2 * expands + bool(plane.mask),
        np.dtype(np.uint8 if expands or page.dtype == bool else page.dtype),
        rgb=expands or (page.photometric in _RGB and page.samplesperpixel >= 3),
        alpha="straight" if plane.mask else alpha,
        nodata=None if expands else tags.read_nodata(page),
        jpeg_table=_jpeg_table(page) if page.compression in _DECODED_TO_RGB else None,
    )
    height, width = segment_size(page)
    return Page(raster, _TiffPixels(plane, segments, expands), metadata, height * width)


def _check_supported(page: TiffPage) -> None:
    if page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise ImageError(f"TIFF compression {name} is not supported; save it with deflate or LZW")
    if page.photometric not in (*_GREY, *_RGB, *_LAB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED):
        name = getattr(page.photometric, "name", page.photometric)
        raise ImageError(f"the TIFF colour space {name} is not supported; save it as RGB")
    if page.dtype is None or page.dtype.kind not in "buif":
        raise ImageError("its TIFF samples are neither integers nor real floating-point numbers")
    if not all(isinstance(size, int) for size in page.shaped) or (
        len(page.extrasamples) >= page.samplesperpixel
    ):
        raise ImageError("the file is damaged: its tags give no valid size or bands")
    if page.imagedepth > 1:
        raise ImageError("volumetric TIFF tiles are not supported; save it as a stack of pages")


def _describe_through_libtiff(path: Path, page: TiffPage, metadata: Metadata) -> Page:
    """Handle the YCbCr of old scanners, which tifffile neither upsamples nor converts."""
    import imagecodecs

    def decode(index: int) -> NDArray[Any]:
        return imagecodecs.tiff_decode(path.read_bytes(), index, asrgb=True)[..., :3]

    raster = Raster(page.imagelength, page.imagewidth, 3, np.dtype(np.uint8), rgb=True)
    pixels = DecodedOnDemand(partial(decode, page.index))
    return Page(raster, pixels, metadata, raster.height * raster.width)


def _alpha(page: TiffPage) -> _Alpha | None:
    if page.extrasamples:
        return _ALPHAS.get(page.extrasamples[-1])
    is_untagged_rgba = page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4
    return "straight" if is_untagged_rgba and not page.is_geotiff else None  # As OpenCV writes it.


def _white(page: TiffPage) -> int:
    # tifffile itself widens samples of mixed depths, such as 5, 6 and 5 bits.
    return (1 << page.bitspersample) - 1 if isinstance(page.bitspersample, int) else 255


def _palette(page: TiffPage) -> NDArray[np.uint8]:
    colours = np.asarray(page.colormap).T
    # Some writers store 8-bit colours in the 16-bit table.
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _jpeg_table(page: TiffPage) -> tuple[int, ...] | None:
    """Read the luma quantisation table from the shared tables and the first tile's header."""
    from srflow.formats.jpeg.reader import luma_table, read_header

    index = next((index for index, count in enumerate(page.databytecounts) if count), 0)
    page.parent.filehandle.seek(page.dataoffsets[index])
    tile = page.parent.filehandle.read(min(page.databytecounts[index], 1 << 16))
    try:
        header = read_header(io.BytesIO((page.jpegtables or tile[:4])[:-2] + tile[2:]))
    except (SyntaxError, ImageError):  # Pillow knows only 8-bit JPEG, and a sparse file has none.
        return None
    return luma_table(header)
