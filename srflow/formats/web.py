"""WebP, AVIF and GIF through libvips. Their codecs work on whole frames."""

import struct
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray

from srflow.errors import ImageError
from srflow.formats import exif, vips
from srflow.formats.metadata import CM_PER_INCH, Metadata
from srflow.formats.page import Encoding, OutputPage, Page
from srflow.formats.strips import whole
from srflow.raster import Pixels

_CHECKPOINT_SECONDS = 0.1
#: AVIF can be lossless only if it stores RGB as it is.
_IDENTITY_MATRIX = 0
_GIF_END = b"\0;"


def read_webp(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a WebP file, with a page for each frame."""
    return _read("webpload", path, resources, lossy=_is_lossy_webp(path), n=-1)


def read_gif(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a GIF file, with a page for each frame."""
    with path.open("rb") as file:  # libvips takes a cut between two frames for the end.
        file.seek(max(0, path.stat().st_size - 256))
        if _GIF_END not in file.read():
            raise ImageError("the file is incomplete: it ends before its last frame")
    return _read("gifload", path, resources, lossy=False, n=-1, fail_on="truncated")


def read_avif(path: Path, resources: ExitStack) -> list[Page]:
    """Describe an AVIF file, whose pixels the decoder turns upright."""
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if start[8:12] == b"avis":
        from srflow.formats.pillow import read_frames

        return read_frames(path, resources, "AVIF")
    _, is_tagged, codes = start.partition(b"colrnclx")
    primaries, transfer, matrix = struct.unpack_from(">3H", codes) if is_tagged else (1, 1, 1)
    [page] = _read("heifload", path, resources, lossy=matrix != _IDENTITY_MATRIX)
    metadata = replace(page.metadata, orientation=1).with_colour_codes(primaries, transfer)
    return [replace(page, metadata=metadata)]


def write_webp(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write a WebP file, keeping the colour under transparent pixels."""
    is_lossless = _is_lossless(pages[0], encoding)
    # Without loss, Q and effort only trade time for size.
    options = {"Q": 25, "effort": 1} if is_lossless else {"Q": encoding.quality}
    _write("webpsave", path, pages, encoding, lossless=is_lossless, exact=True, **options)


def write_avif(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write an AVIF file."""
    is_deep = pages[0].raster.dtype == np.uint16
    if is_deep and not pages[0].metadata.lossy:
        encoding.warn("AVIF cannot hold 16 bits, so they are cut to 12")
    options = {"lossless": True} if _is_lossless(pages[0], encoding) else {"Q": encoding.quality}
    depth = 12 if is_deep else 8
    _write(
        "heifsave", path, pages, encoding, compression="av1", bitdepth=depth, effort=2, **options
    )


def write_gif(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write a GIF file."""
    _write("gifsave", path, pages, encoding, effort=4, keep_duplicate_frames=True)


@dataclass(frozen=True)
class _Frame:
    """libvips gives an animation as one tall picture."""

    roll: Pixels
    rows: range

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[Any]:
        rows = self.rows[window[0]]
        return self.roll[rows.start : rows.stop, window[1]]


def _read(loader: str, path: Path, resources: ExitStack, lossy: bool, **options: Any) -> list[Page]:
    reopen = partial(vips.load, loader, path, **{"fail_on": "error", **options})
    image = reopen()
    roll = vips.SequentialPixels(image, reopen)
    resources.callback(roll.close)
    height = image.get_page_height()
    raster = replace(vips.raster_of(image), height=height)
    metadata = Metadata(
        lossy=lossy,
        icc=vips.get(image, "icc-profile-data"),
        xmp=vips.get(image, "xmp-data"),
        loops=vips.get(image, "loop", 0),
    ).with_exif(vips.get(image, "exif-data"))
    delays = image.get("delay") if height < image.height else [None]
    return [
        Page(
            raster,
            _Frame(roll, range(index * height, (index + 1) * height)),
            replace(metadata, delay=delay),
            held_pixels=height * raster.width,
        )
        for index, delay in enumerate(delays)
    ]


def _is_lossy_webp(path: Path) -> bool:
    """Find the first frame's codec among the RIFF chunks."""
    with path.open("rb") as file:
        file.seek(12)
        while len(header := file.read(8)) == 8 and not header.startswith((b"VP8 ", b"VP8L")):
            size = int.from_bytes(header[4:], "little")
            file.seek(16 if header.startswith(b"ANMF") else size + size % 2, 1)
    return not header.startswith(b"VP8L")


def _is_lossless(page: OutputPage, encoding: Encoding) -> bool:
    return not page.metadata.lossy and encoding.options.quality is None


def _write(
    saver: str, path: Path, pages: Sequence[OutputPage], encoding: Encoding, **options: Any
) -> None:
    raster, metadata = pages[0].raster, pages[0].metadata
    frames = [whole(page) for page in pages]
    roll = np.concatenate(frames) if len(frames) > 1 else np.ascontiguousarray(frames[0])
    del frames
    is_deep = raster.dtype == np.uint16
    kind = ("rgb16" if is_deep else "srgb") if raster.rgb else ("grey16" if is_deep else "b-w")
    image = pyvips.Image.new_from_memory(
        roll.data, raster.width, len(roll), raster.bands, "ushort" if is_deep else "uchar"
    )
    image = _with_metadata(image.copy(interpretation=kind), metadata)
    if len(pages) > 1:
        delays = [page.metadata.delay for page in pages]
        image.set_type(pyvips.GValue.array_int_type, "delay", delays)
        image.set_type(pyvips.GValue.gint_type, "loop", metadata.loops)
    # These formats have no place for a resolution but the EXIF that libvips makes up.
    has_exif = metadata.exif or (metadata.resolution and not encoding.options.strip)
    keep = "all" if has_exif else pyvips.ForeignKeep.ICC | pyvips.ForeignKeep.XMP
    save = partial(getattr(image, f"{saver}_buffer"), page_height=raster.height, keep=keep)
    try:
        path.write_bytes(_abandonable(partial(save, **options), encoding.checkpoint))
    except pyvips.Error as error:
        raise ImageError(f"the encoder failed ({' '.join(str(error).split())})") from error


def _with_metadata(image: pyvips.Image, metadata: Metadata) -> pyvips.Image:
    if metadata.resolution and metadata.resolution.unit:
        x, y = metadata.resolution.per(0.1)
    else:
        x = y = 7.2 / CM_PER_INCH  # libvips always states a resolution; 72 dpi means unknown.
    image = image.copy(xres=x, yres=y)
    image.set_type(pyvips.GValue.gint_type, "orientation", metadata.orientation)
    blocks = {
        "icc-profile-data": metadata.icc,
        "exif-data": metadata.exif and exif.PREFIX + metadata.exif,
        "xmp-data": metadata.xmp,
    }
    for name, data in blocks.items():
        if data:
            image.set_type(pyvips.GValue.blob_type, name, data)
    return image


def _abandonable(encode: Callable[[], bytes], checkpoint: Callable[[], None]) -> bytes:
    """Run an encoder that cannot be interrupted on a thread that a cancelled job leaves behind."""
    result: Future[bytes] = Future()

    def run() -> None:
        try:
            result.set_result(encode())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([result], _CHECKPOINT_SECONDS).done:
        checkpoint()
    return result.result()
