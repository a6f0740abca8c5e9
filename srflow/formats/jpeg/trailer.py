"""What phones and cameras put after a JPEG's picture: gain maps, depth maps, previews and video.

Viewers stretch a gain map or a depth map over the picture, so these stay valid as they are. Their
index, in the Multi-Picture Format, counts from its own position and is patched. XMP and Samsung's
directory count from the ends of the picture and of the file, and so stay true.
"""

import io
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from srflow.errors import ImageError
from srflow.formats import exif
from srflow.formats.jpeg.applications import INDEX, ISO_GAIN_MAP, read_applications
from srflow.formats.jpeg.segments import APP2, START, Segment, pack_segment, read_segments
from srflow.formats.parts import Part, media, trailer_parts
from srflow.formats.xmp import Announced, announcements

_INDEX_KEY, _APPENDED_KEY = "index", "appended"
_ENTRIES_TAG, _ENTRY_BYTES = 0xB002, 16
_PREVIEW_CLASS, _GAIN_MAP_CLASS = 1, 5
_GAIN_MAP, _SECOND_PICTURE = "HDR gain map", "second picture"
_APPLE_AUXILIARY = b"http://ns.apple.com/pixeldatainfo/"
_SAMSUNG_VIDEO = 0x0A30
#: The trailer is held in memory. A phone's takes a few megabytes.
_MOST_BYTES = 256 << 20


class _Entry(NamedTuple):
    """A picture in the index, whose own entry lies at `position`."""

    position: int
    kind: int
    size: int
    offset: int


def read(file: BinaryIO, end: int, header: list[Segment], xmp: bytes | None) -> list[Part]:
    """Account for all that follows the picture, which ends at `end`."""
    if not 0 < file.seek(0, os.SEEK_END) - file.seek(end) <= _MOST_BYTES:
        return trailer_parts(file, end)
    data, announced = file.read(), announcements(xmp)
    parts = _indexed_pictures(file, end, data, header, Announced.DIRECTORY in announced)
    rest = data[sum(len(part.data) for part in parts if part.key == _APPENDED_KEY) :]
    samsung = _samsung_directory(io.BytesIO(rest))
    if rest[4:8] == b"ftyp" or _SAMSUNG_VIDEO in samsung or (rest and Announced.VIDEO in announced):
        parts.append(_appended("video", rest, Announced.VIDEO))
    elif rest and Announced.DIRECTORY in announced:
        parts.append(_appended("appended maps", rest, Announced.GAIN_MAP))
    elif samsung:
        parts.append(_appended("Samsung trailer", rest, Announced.NOTHING))
    else:
        parts += trailer_parts(file, end + len(data) - len(rest))
    if any(Announced.GAIN_MAP in part.announced for part in parts):
        marks = (each for each in header if each[1].startswith(ISO_GAIN_MAP))
        parts += [Part("", "JPEG", marker, payload) for marker, payload in marks]
    return [part if part.home else part._replace(data=b"") for part in parts]


def samsung_start(file: BinaryIO) -> int | None:
    """Find Samsung's trailer from the end of a file, since its panoramas lack the end marker."""
    return min(_samsung_directory(file).values(), default=None)


def gdal_mask(file: BinaryIO, end: int) -> bytes | None:
    """Give the deflated mask that GDAL appends, which it follows with the picture's length."""
    last = file.seek(file.seek(0, os.SEEK_END) - 4)
    if last <= end or int.from_bytes(file.read(), "little") != end:
        return None
    return file.read(last - file.seek(end))


def reserve_index(file: BinaryIO, parts: Sequence[Part]) -> int:
    """Write the index, if there is one, and tell the position from which it counts."""
    position = file.tell() + 4 + len(INDEX)
    file.writelines(pack_segment(APP2, INDEX + p.data) for p in parts if p.key == _INDEX_KEY)
    return position


def write(file: BinaryIO, parts: Sequence[Part], index_position: int) -> None:
    """Append the parts to a finished picture, and point the index at them."""
    end = file.tell()
    file.writelines(part.data for part in parts if part.key == _APPENDED_KEY)
    for index in (part.data for part in parts if part.key == _INDEX_KEY):
        file.seek(index_position)
        file.write(_moved(index, end, end - index_position))


def _appended(name: str, data: bytes, announced: Announced) -> Part:
    return Part(name, "JPEG", _APPENDED_KEY, data, "media", announced | Announced.DIRECTORY)


def _indexed_pictures(
    file: BinaryIO, end: int, data: bytes, header: list[Segment], is_listed: bool
) -> list[Part]:
    """Cut the pictures of the index from the start of `data`, each with the gap before it."""
    index = next((p[len(INDEX) :] for m, p in header if m == APP2 and p.startswith(INDEX)), b"")
    entries = sorted(_entries(index)[1:], key=lambda entry: entry.offset)
    if not entries:
        return []
    file.seek(0)
    next(each for each in read_segments(file) if each == (APP2, INDEX + index))
    shift = file.tell() - len(index) - end
    if not data.startswith(START, entries[0].offset + shift) and data.startswith(START):
        shift = -entries[0].offset  # An editor changed the picture and left the index as it was.
    pictures, done = [], 0
    for _, kind, size, offset in entries:
        start, stop = offset + shift, offset + shift + size
        if start < done or stop > len(data) or not data.startswith(START, start):
            return []
        name = _picture_name(kind, data[start:stop], is_listed)
        announced = Announced.GAIN_MAP if name == _GAIN_MAP else Announced.NOTHING
        pictures.append(_appended(name, data[done:stop], announced))
        done = stop
    names = {picture.name for picture in pictures}
    if _SECOND_PICTURE not in names:
        return [*pictures, Part("", "JPEG", _INDEX_KEY, _moved(index, 0, shift))]
    if _GAIN_MAP not in names:  # A second view that is smaller than the first is of no use.
        return [picture._replace(home=None) for picture in pictures]
    index_part = Part("", "JPEG", _INDEX_KEY, _moved(index, 0, shift))
    return [*pictures, index_part, media("second picture at the new size")]


def _picture_name(kind: int, picture: bytes, is_listed: bool) -> str:
    segments = []
    with suppress(ImageError):
        segments = list(read_segments(io.BytesIO(picture)))
    xmp = read_applications(segments).xmp or b""
    is_marked = any(payload.startswith(ISO_GAIN_MAP) for _, payload in segments)
    is_apples = _APPLE_AUXILIARY in xmp
    if kind == _GAIN_MAP_CLASS or is_marked or Announced.GAIN_MAP in announcements(xmp):
        return _GAIN_MAP
    if is_apples or (is_listed and not kind):
        return _GAIN_MAP if b"aux:hdrgainmap" in xmp else "depth map or matte"
    return "" if kind == _PREVIEW_CLASS else _SECOND_PICTURE


def _entries(index: bytes) -> list[_Entry]:
    layout = exif.byte_order(index) + "III"
    table = next((each for each in exif.read_directory(index) if each.tag == _ENTRIES_TAG), None)
    stop = min(table.pointer + table.length, len(index)) if table else 0
    places = range(table.pointer if table else 0, stop - _ENTRY_BYTES + 1, _ENTRY_BYTES)
    rows = ((at, *struct.unpack_from(layout, index, at)) for at in places)
    return [_Entry(at, flags >> 16 & 0xFF, size, offset) for at, flags, size, offset in rows]


def _moved(index: bytes, first_size: int, shift: int) -> bytes:
    """Give the first picture a new size, and move all others."""
    patched, layout = bytearray(index), exif.byte_order(index) + "II"
    first, *others = _entries(index)
    struct.pack_into(layout, patched, first.position + 4, first_size % 2**32, 0)
    for position, _, size, offset in others:
        struct.pack_into(layout, patched, position + 4, size, (offset + shift) % 2**32)
    return bytes(patched)


def _samsung_directory(file: BinaryIO) -> dict[int, int]:
    """Give the position of each kind of record in a trailer of Samsung's, if there is one."""
    end = file.seek(max(file.seek(0, os.SEEK_END) - 8, 0))
    size, signature = int.from_bytes(file.read(4), "little"), file.read()
    if signature != b"SEFT" or size > min(end, 0xFFFF):
        return {}
    start, directory = file.seek(end - size), file.read(size)
    if not directory.startswith(b"SEFH"):
        return {}
    records = struct.iter_unpack("<2xHI4x", directory[12 : size // 12 * 12])
    return {kind: start - distance for kind, distance in records if distance <= start}
