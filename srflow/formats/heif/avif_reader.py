"""Read AVIF through libavif: a still in imagecodecs, which keeps its depth; frames in Pillow."""

import struct
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.errors import ImageError
from srflow.formats import pillow
from srflow.formats.boxes import find_box
from srflow.formats.depth import Depth, stretch
from srflow.formats.heif.items import FULL, Container, Item
from srflow.formats.page import DecodedOnDemand, Page

_IS_DEEP, _IS_TWELVE_BITS, _IS_GREY = 0x40, 0x20, 0x10


def read(path: Path, resources: ExitStack) -> list[Page]:
    """Describe an AVIF file, with a page for each frame."""
    container = Container(data := path.read_bytes())
    image = pillow.open_file(path, resources, "AVIF")
    page = pillow.describe(image)
    metadata = container.describe(replace(page.metadata, lossy=True), "AVIF")
    flags = int.from_bytes(container.coded.get(b"av1C")[2:3])
    depth = Depth(12 if flags & _IS_TWELVE_BITS else 10) if flags & _IS_DEEP else None
    if track := find_box(data, b"moov", b"trak"):
        if depth:
            metadata = replace(
                metadata, warnings=(f"its frames are cut from {depth.bits} bits to 8",)
            )
        delays = _delays(track, getattr(image, "n_frames", 1))
        metadata = replace(metadata, loops=_loops(track))
        return [
            replace(
                pillow.describe(image, index),
                metadata=replace(metadata, delay=delay),
                held_pixels=len(delays) * page.held_pixels,
            )
            for index, delay in enumerate(delays)
        ]

    rows, columns = _aperture(container.primary, image.height, image.width)
    is_grey = bool(flags & _IS_GREY)
    raster = replace(
        page.raster,
        height=len(rows),
        width=len(columns),
        bands=(1 if is_grey else 3) + bool(page.raster.alpha),
        dtype=np.dtype(np.uint16 if depth else np.uint8),
        rgb=not is_grey,
    )

    def decode() -> NDArray[Any]:
        import imagecodecs

        pixels = imagecodecs.avif_decode(data)[rows.start : rows.stop, columns.start : columns.stop]
        return (stretch(pixels, depth.largest) if depth else pixels).reshape(raster.shape)

    return [Page(raster, DecodedOnDemand(decode), replace(metadata, depth=depth), page.held_pixels)]


def _aperture(item: Item, height: int, width: int) -> tuple[range, range]:
    """Give the rows and columns that are shown. An encoder may have padded the picture."""
    if not (box := item.get(b"clap")):
        return range(height), range(width)
    terms = struct.unpack(">8i", box)
    across, down, right, lower = (terms[at] / terms[at + 1] for at in range(0, 8, 2))
    top, left = int((height - down) / 2 + lower), int((width - across) / 2 + right)
    return range(height)[top : top + round(down)], range(width)[left : left + round(across)]


def _delays(track: memoryview, frames: int) -> list[int]:
    header = find_box(track, b"mdia", b"mdhd")
    (per_second,) = struct.unpack_from(">I", header, FULL + (16 if header[0] else 8))
    runs = list(struct.iter_unpack(">II", find_box(track, b"mdia", b"minf", b"stbl", b"stts")[8:]))
    if sum(count for count, _ in runs) != frames:
        raise ImageError("the file is damaged: its frames do not match their timing")
    return [round(1000 * ticks / per_second) for count, ticks in runs for _ in range(count)]


def _loops(track: memoryview) -> int:
    """Count the plays. A track that repeats lasts a multiple of its edit, or for ever."""
    edits, header = find_box(track, b"edts", b"elst"), find_box(track, b"tkhd")
    if not edits or not edits[3] % 2:
        return int(bool(edits))
    (once,) = struct.unpack_from(">8xQ" if edits[0] else ">8xI", edits)
    (total,) = struct.unpack_from(">28xq" if header[0] else ">20xi", header)
    return -(-total // once) if once and 0 < total < once * 0xFFFF else 0
