"""Move EXIF between a TIFF, whose directories lie in the file itself, and a block as JPEG has it.

Pillow lays the directories out. It is imported only for files that have any.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tifffile import TiffPage, TiffWriter

from srflow.formats import exif
from srflow.formats.descriptions import is_structured
from srflow.formats.metadata import Metadata

#: A tag's code or name, type, count and value, and whether tifffile writes it only once.
Tag = tuple[Any, ...]

_DESCRIPTION, _LONGEST_CAPTION = 270, 2000
#: DocumentName, Make, Model, PageName, DateTime, Artist and Copyright.
_TEXTS = (269, 271, 272, 285, 306, 315, 33432)
#: tifffile takes these tags by name only.
_DIRECTORIES = {exif.EXIF_DIRECTORY: "ExifTag", exif.GPS_DIRECTORY: "GPSTag"}
_DAMAGED = "its EXIF is damaged and is not carried over"


def with_exif_of(page: TiffPage, metadata: Metadata) -> Metadata:
    """Add a block with a page's texts, orientation, Exif directory and GPS directory."""
    codes = [code for code in (*_TEXTS, *_DIRECTORIES) if code in page.tags]
    is_caption = not (page.is_svs or is_structured(page.description))
    if is_caption and 0 < len(page.description) <= _LONGEST_CAPTION:
        codes.append(_DESCRIPTION)
    if not codes and metadata.orientation == 1:
        return metadata
    from PIL import Image

    stored, block = Image.Exif(), Image.Exif()
    stored.bigtiff, stored.endian = page.parent.is_bigtiff, page.parent.byteorder
    block[exif.ORIENTATION] = metadata.orientation
    bare = block.tobytes()
    with open(page.parent.filehandle.path, "rb") as file:  # noqa: PTH123
        try:
            stored.load_from_fp(file, page.offset)
            block.update({code: _value(stored, code) for code in codes})
            return replace(metadata, exif=block.tobytes().removeprefix(exif.PREFIX))
        except Exception:  # Pillow raises all kinds for values of the wrong type.
            return replace(metadata, exif=bare.removeprefix(exif.PREFIX), warnings=(_DAMAGED,))


def write_exif(file: TiffWriter, metadata: Metadata, warn: Callable[[str], object]) -> list[Tag]:
    """Write a block's directories into the file now, and give the next page's tags for them."""
    if not metadata.exif:
        return []
    from PIL import Image
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    is_big, start = file.tiff.is_bigtiff, file.filehandle.tell()
    header = b"II+\0\x08" + bytes(11) if is_big else b"II*\0" + bytes(4)
    block, data = Image.Exif(), b""
    tags: list[Tag] = []
    try:
        block.load(metadata.exif)
        for code in _TEXTS if metadata.description else (_DESCRIPTION, *_TEXTS):
            if text := _value(block, code):
                tags.append(
                    (code, "s", 0, text if isinstance(text, bytes) else str(text).encode(), False)
                )
        for code, name in _DIRECTORIES.items():
            if values := _value(block, code):
                directory = ImageFileDirectory_v2(header, group=code)
                directory.update(values)
                data += bytes((start + len(data)) % 2)
                tags.append((name, "Q" if is_big else "I", 1, start + len(data), False))
                data += directory.tobytes(start + len(data))
    except Exception:
        warn(_DAMAGED)
        return []
    file.filehandle.write(data)
    return tags


def _value(block: Any, code: int) -> Any:
    """Give a tag's value, or a directory's values less the pointer that would dangle."""
    if code not in _DIRECTORIES:
        return _undecoded(block.get(code, ""))
    values = {tag: _undecoded(value) for tag, value in block.get_ifd(code).items()}
    values.pop(exif.INTEROPERABILITY_DIRECTORY, None)
    return values


def _undecoded(value: Any) -> Any:
    """Turn text back into its bytes, since Pillow reads Latin-1 but would write only ASCII."""
    return value.encode("latin-1") if isinstance(value, str) and not value.isascii() else value
