"""Read JPEG: the header through Pillow, and the pixels through libvips."""

import io
import re
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from PIL.JpegImagePlugin import JpegImageFile

from srflow.errors import ImageError
from srflow.formats.jpeg.segments import (
    APP1,
    COMMENT,
    END,
    FRAMES,
    IPTC_RESOURCE,
    START,
    pack_segment,
    read_segments,
    with_size,
)
from srflow.formats.metadata import Metadata, Resolution
from srflow.formats.page import CUT_SHORT, Page

_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
#: What phones append to the picture, and how its XMP gives that away.
_APPENDED = {"HDR gain map": rb"hdrgm:", "video": rb"(MotionPhoto|MicroVideo)(=.|>)1"}


def read(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a JPEG file."""
    from srflow.formats import vips

    with path.open("rb") as file:
        header = read_header(file)
        _check_complete(file)
    info = header.info
    density = info.get("jfif_density", (1, 1))
    stated = Resolution.from_tags(*density, info.get("jfif_unit", 0) + 1)  # type: ignore[call-arg]
    metadata = Metadata(
        colour="cmyk" if header.mode == "CMYK" else None,
        lossy=True,
        icc=info.get("icc_profile"),
        xmp=info.get("xmp"),
        iptc=info.get("photoshop", {}).get(IPTC_RESOURCE),
        resolution=None if density == (1, 1) else stated,
        warnings=tuple(
            f"its {name} is not carried over"
            for name, pattern in _APPENDED.items()
            if re.search(pattern, info.get("xmp", b""))
        ),
        jpeg_segments=tuple(
            (COMMENT if name == "COM" else APP1, payload)
            for name, payload in header.applist
            if name == "COM" or payload.startswith(_EXTENDED_XMP)
        ),
    ).with_exif(info.get("exif"))

    lenient = partial(vips.load, "jpegload", path, fail_on="error")
    strict = partial(lenient, fail_on="warning")
    image = strict()
    raster = replace(vips.raster_of(image), jpeg_table=luma_table(header))
    pixels = vips.SequentialPixels(image, strict, lenient)
    resources.callback(pixels.close)
    held = raster.height * raster.width if image.get("jpeg-multiscan") else 0
    return [Page(raster, pixels, metadata, held)]


def read_header(file: BinaryIO) -> JpegImageFile:
    """Parse what precedes the pixels. The size is given as 1 x 1: Pillow refuses a large one."""
    segments = (
        pack_segment(marker, with_size(payload, 1, 1) if marker in FRAMES else payload)
        for marker, payload in read_segments(file)
    )
    return JpegImageFile(io.BytesIO(START + b"".join(segments)))


def luma_table(header: JpegImageFile) -> tuple[int, ...] | None:
    """Give the quantisation table of the first component."""
    table = header.quantization.get(header.layer[0][3])
    return tuple(table) if table else None


def _check_complete(file: BinaryIO) -> None:
    """Look for the end marker, since the zeros of a preallocated copy decode without an error."""
    last = b""
    while chunk := file.read(1 << 20):
        if END in chunk or last + chunk[:1] == END:
            return
        last = chunk[-1:]
    raise ImageError(CUT_SHORT)
