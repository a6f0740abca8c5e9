"""Write TIFF, compressing the tiles on all threads.

All directories come first and are filled in last. The levels of a lone page follow it in the chain,
where OpenSlide and GDAL look for them; those of a stack hang below each page, as OME-TIFF has it.
"""

import itertools
import math
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Self

from tifffile import FILETYPE

from srflow.common.raster import Raster
from srflow.errors import ImageError
from srflow.formats.descriptions import is_imagej, is_ome, is_structured
from srflow.formats.masks import is_valid
from srflow.formats.page import Encoding, OutputPage, decoding
from srflow.formats.pyramid import PyramidTile, cut_tiles, pyramid_levels
from srflow.formats.strips import PIECE_BYTES
from srflow.formats.table import split_name
from srflow.formats.threads import map_in_order
from srflow.formats.tiff.describing import level_fields, page_fields
from srflow.formats.tiff.fields import Directory, Tag, header, numbers, pack_directory
from srflow.formats.tiff.storage import TILE, Storage, is_too_wide

#: Offsets in a classic TIFF end at 4 GiB. A pyramid adds a third, and LZW can add half.
_BIGTIFF_BYTES = 2**31
_LARGEST_LISTED_SLICE = 4 * 10**9
_IMAGEJ_COMPRESSIONS = ("deflate", "lzw", "none")
_TILE_TAGS = Tag.TILE_OFFSETS, Tag.TILE_BYTE_COUNTS
_STRIP_TAGS = Tag.STRIP_OFFSETS, Tag.STRIP_BYTE_COUNTS


def write(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write a TIFF file, as BigTIFF if it might pass 4 GiB."""
    is_named_ome = split_name(encoding.name)[1].lower().startswith(".ome.")
    if is_named_ome and not is_ome(pages[0].metadata.description):
        from srflow.formats.tiff.ome_tiff import with_ome_xml

        pages = with_ome_xml(pages, encoding)
    layout = _Layout.plan(pages, encoding)
    with decoding():  # Malformed tags of the input show only now.
        writers = [_PageWriter(page, layout, encoding) for page in pages]
    listed = writers[:1] if layout.is_truncated else writers
    images = [image for writer in listed for image in writer.images]
    with path.open("wb") as file:
        file.write(header(layout.pointer))
        for image in images:
            image.position = file.tell()
            file.write(image.pack(layout.pointer))
        for writer in writers:
            writer.write_pixels(file, path.parent)
        for image, after in itertools.pairwise(each for writer in listed for each in writer.chain):
            image.following = after.position
        file.seek(images[0].position)
        file.writelines(image.pack(layout.pointer) for image in images)


def _padded_bytes(raster: Raster) -> int:
    tiles = math.ceil(raster.height / TILE) * math.ceil(raster.width / TILE)
    return tiles * TILE**2 * raster.pixel_bytes


@dataclass(frozen=True)
class _Layout:
    """What holds for all pages of a file.

    ImageJ reads neither tiles nor BigTIFF, nor odd depths. It does read on past 4 GiB in an
    uncompressed stack of which only the first slice is listed: a truncated one.
    """

    pointer: str
    compression: str
    for_imagej: bool
    is_truncated: bool
    is_one_of_many: bool
    is_stack: bool
    packs: bool

    @classmethod
    def plan(cls, pages: Sequence[OutputPage], encoding: Encoding) -> Self:
        metadata, wish = pages[0].metadata, encoding.options.compression
        text, sizes = metadata.description, [_padded_bytes(page.raster) for page in pages]
        for_imagej = is_imagej(text) and not encoding.options.pyramid
        if for_imagej and wish not in (None, *_IMAGEJ_COMPRESSIONS):
            raise ImageError(f"ImageJ cannot read {wish}; use {' or '.join(_IMAGEJ_COMPRESSIONS)}")
        can_truncate = for_imagej and wish in (None, "none") and sizes[0] < _LARGEST_LISTED_SLICE
        is_huge = sum(sizes) >= _BIGTIFF_BYTES
        is_truncated, is_big = is_huge and can_truncate, is_huge and not can_truncate
        if is_imagej(text) and (is_big or not for_imagej):
            encoding.warn("ImageJ opens a pyramid or a BigTIFF only through Bio-Formats")
        has_axes = is_ome(text) or (is_structured(text) and not metadata.georeference)
        return cls(
            pointer="Q" if is_big else "I",
            compression="none" if is_truncated else wish or "deflate",
            for_imagej=for_imagej,
            is_truncated=is_truncated,
            is_one_of_many=len(pages) > 1,
            is_stack=len(pages) > 1 or has_axes,
            packs=not (is_imagej(text) or is_ome(text)),
        )


@dataclass(eq=False)
class _Image:
    """A directory: a page, a level or a mask. Its tiles lie one after another from `start`."""

    fields: Directory
    storage: Storage
    count: int
    children: list["_Image"] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    position: int = 0
    following: int = 0
    start: int = 0

    def pack(self, pointer: str) -> bytes:
        sizes = self.sizes or [0] * self.count
        offsets = list(itertools.accumulate(sizes[:-1], initial=self.start))
        codes = _TILE_TAGS if self.storage.is_tiled else _STRIP_TAGS
        fields = self.fields | {codes[0]: numbers(pointer, offsets), codes[1]: numbers("I", sizes)}
        if self.children:
            fields[Tag.SUBDIRECTORIES] = numbers(
                pointer, [child.position for child in self.children]
            )
        return pack_directory(fields, pointer, self.position, self.following)


class _PageWriter:
    """Writes a page with its pyramid and its masks."""

    def __init__(self, page: OutputPage, layout: _Layout, encoding: Encoding) -> None:
        self._page, self._encoding = page, encoding
        metadata, wish = page.metadata, encoding.options.pyramid
        has_pyramid = metadata.has_levels and not layout.for_imagej if wish is None else wish
        self._levels = pyramid_levels(page.raster, TILE) if has_pyramid else [page.raster]
        compression = layout.compression
        is_bilevel = metadata.depth and metadata.depth.bits == page.raster.bands == 1
        if compression == "group4" and not (is_bilevel and metadata.colormap is None):
            encoding.warn("Group 4 is for bilevel pages, so others are compressed with deflate")
            compression = "deflate"
        needs_strips = layout.for_imagej or compression == "group4" or is_too_wide(page.raster)
        is_tiled = has_pyramid or not needs_strips
        storage = Storage.plan(
            page, compression, encoding.quality, is_tiled=is_tiled, packs=layout.packs
        )

        pictures = self._images(storage, FILETYPE(0))
        for image, level in zip(pictures, self._levels, strict=True):
            image.fields |= level_fields(page, level, storage.bits)
        full, *reduced = pictures
        full.fields |= page_fields(page, layout.pointer, encoding.warn)
        if layout.is_one_of_many:
            full.fields[Tag.SUBFILE_TYPE] = numbers("I", FILETYPE.PAGE)
        masks = self._images(storage.for_mask(), FILETYPE.MASK) if metadata.masked else []
        self._kinds = [pictures, masks] if masks else [pictures]
        self.images = [full, *masks[:1], *reduced, *masks[1:]]
        self.chain = [full, *masks[:1]] if layout.is_stack else self.images
        full.children = self.images[len(self.chain) :]
        # A Cloud Optimized GeoTIFF has its smallest level first.
        self._is_for_cloud = bool(reduced and metadata.georeference and not layout.is_stack)

    def write_pixels(self, file: IO[bytes], folder: Path) -> None:
        """Append the tiles. Those that are not due yet wait in nameless files in `folder`."""
        full, raster = self.images[0], self._page.raster
        waiting = self.images[::-1] if self._is_for_cloud else self.images[1:]
        tiles = cut_tiles(self._page, self._levels, full.storage.size, folder)
        # Threads gain nothing on one tile, and would hold too many huge strips at once.
        is_serial = raster.height * raster.width <= TILE**2 or is_too_wide(raster)
        threads = 1 if is_serial else self._encoding.threads
        with ExitStack() as stack:
            spools = {
                image: stack.enter_context(tempfile.TemporaryFile(dir=folder)) for image in waiting
            }
            full.start = file.tell()
            for encoded in map_in_order(self._encode, tiles, threads):
                for image, data in encoded:
                    image.sizes.append(spools.get(image, file).write(data))
            for image in waiting:
                image.start, spool = file.tell(), spools[image]
                spool.seek(0)
                while file.write(spool.read(16 * PIECE_BYTES)):
                    self._encoding.checkpoint()

    def _images(self, storage: Storage, kind: FILETYPE) -> list[_Image]:
        images = []
        for number, level in enumerate(self._levels):
            flags = kind | FILETYPE.REDUCEDIMAGE if number else kind
            fields = storage.fields(level) | (
                {Tag.SUBFILE_TYPE: numbers("I", flags)} if flags else {}
            )
            images.append(_Image(fields, storage, storage.count(level)))
        return images

    def _encode(self, tile: PyramidTile) -> list[tuple[_Image, bytes]]:
        pixels = tile.pixels
        arrays = (pixels[..., :-1], is_valid(pixels)) if self._page.metadata.masked else (pixels,)
        images = (kind[tile.level] for kind in self._kinds)
        return [
            (image, image.storage.encode(array))
            for image, array in zip(images, arrays, strict=True)
        ]
