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

from srflow.common.raster import Quantisation, Raster
from srflow.errors import ImageError
from srflow.formats.depth import Depth, depth_of, stretch
from srflow.formats.jpeg.segments import read_quantisation, read_segments
from srflow.formats.masks import with_mask
from srflow.formats.metadata import Metadata
from srflow.formats.page import Page
from srflow.formats.tiff import tags
from srflow.formats.tiff.layout import Plane, count_unwritten, find_planes
from srflow.formats.tiff.pixels import JPEG2000, Segments, segment_size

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
    segments, mask_segments = Segments(file), Segments(file)
    pages = []
    for plane in find_planes(file):
        page = _describe(path, plane, segments)
        pages.append(
            with_mask(page, _describe_mask(plane.mask, mask_segments)) if plane.mask else page
        )
    return pages


@dataclass
class _TiffPixels:
    plane: Plane
    segments: Segments
    expands_palette: bool = False
    inverts: bool = False
    depth: Depth | None = None
    threads: int = 1

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[Any]:
        page = self.plane.page
        rows, columns = range(page.imagelength)[window[0]], range(page.imagewidth)[window[1]]
        samples = self.segments.read(page, self.plane.shift, rows, columns, self.threads)
        if samples.dtype == bool:
            samples = samples.view(np.uint8)
        if self.expands_palette:
            return np.dstack((_palette(page)[samples[..., 0]], samples[..., 1:]))
        if page.photometric == PHOTOMETRIC.MINISWHITE and self.inverts:
            samples[..., 0] = Depth(_bits(page)).largest - samples[..., 0]
        if page.photometric == PHOTOMETRIC.CIELAB:
            samples[..., 1:3] ^= 1 << (8 * samples.itemsize - 1)
        if self.depth and not self.depth.is_measured:
            return stretch(samples, self.depth.largest)
        return samples


def _describe(path: Path, plane: Plane, segments: Segments) -> Page:
    page = plane.page
    _check_supported(page)
    metadata = tags.read_metadata(page).with_parts(plane.parts)
    metadata = replace(metadata, lossy=page.compression in _LOSSY, has_levels=bool(plane.levels))
    if count := count_unwritten(page):
        unwritten = f"{count:,} of its tiles or strips were never written, and come out black"
        metadata = replace(metadata, warnings=(*metadata.warnings, unwritten))
    is_converted = page.compression in (*_DECODED_TO_RGB, *JPEG2000)
    if page.photometric == PHOTOMETRIC.YCBCR and not is_converted:
        return _describe_through_libtiff(path, page, metadata)

    assert page.dtype is not None
    nodata = tags.read_nodata(page)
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
    elif page.photometric == PHOTOMETRIC.MINISWHITE and (
        page.dtype.kind in "if" or nodata is not None
    ):
        metadata = replace(metadata, colour="negative")

    raster = Raster(
        page.imagelength,
        page.imagewidth,
        page.samplesperpixel + 2 * expands,
        np.dtype(np.uint8 if expands or page.dtype == bool else page.dtype),
        rgb=expands or (page.photometric in _RGB and page.samplesperpixel >= 3),
        alpha=_alpha(page),
        nodata=None if expands else nodata,
        quantisation=_quantisation(page) if page.compression in _DECODED_TO_RGB else None,
    )
    is_instrument = page.is_geotiff or (
        _bits(page) > 1 and (page.parent.is_imagej or page.parent.is_ome)
    )
    depth = (
        None if expands else depth_of(raster, _bits(page), is_data=is_instrument or keeps_palette)
    )
    height, width = segment_size(page)
    pixels = _TiffPixels(plane, segments, expands, metadata.colour != "negative", depth)
    tile = (height, width) if page.is_tiled else None
    return Page(raster, pixels, replace(metadata, depth=depth), height * width, tile)


def _describe_mask(page: TiffPage, segments: Segments) -> Page:
    raster = Raster(page.imagelength, page.imagewidth, 1, np.dtype(np.uint8))
    return Page(raster, _TiffPixels(Plane(page), segments))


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
    return Page.decoded_whole(raster, partial(decode, page.index), metadata)


def _alpha(page: TiffPage) -> _Alpha | None:
    if page.extrasamples:
        return _ALPHAS.get(page.extrasamples[-1])
    is_untagged_rgba = page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4
    return "straight" if is_untagged_rgba and not page.is_geotiff else None  # As OpenCV writes it.


def _bits(page: TiffPage) -> int:
    # tifffile itself widens samples of mixed depths, such as 5, 6 and 5 bits.
    return page.bitspersample if isinstance(page.bitspersample, int) else 8


def _palette(page: TiffPage) -> NDArray[np.uint8]:
    colours = np.asarray(page.colormap).T
    # Some writers store 8-bit colours in the 16-bit table.
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _quantisation(page: TiffPage) -> Quantisation | None:
    """Read JPEG's quantisation from the shared tables and the first tile's header."""
    index = next((index for index, count in enumerate(page.databytecounts) if count), 0)
    page.parent.filehandle.seek(page.dataoffsets[index])
    tile = page.parent.filehandle.read(min(page.databytecounts[index], 1 << 16))
    try:
        return read_quantisation(
            [*read_segments(io.BytesIO((page.jpegtables or tile[:4])[:-2] + tile[2:]))]
        )
    except ImageError:  # A sparse file may have no tile at all.
        return None
