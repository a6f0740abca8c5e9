"""Pictures and shorthands for the tests of files."""

import functools
import io
import struct

import numpy as np
import skimage.data
from PIL import Image, ImageCms

import srflow
from srflow.jobs import upscale_file

XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><dc:subject>harbour</dc:subject></x:xmpmeta>'

VIDEO = b"\0\0\0\x10ftypmp42\0\0\0\0\0\0\0\x0cmdatfilm"

_astronaut = functools.cache(skimage.data.astronaut)


def photo(height=37, width=53, bands=3, dtype=np.uint8):
    """Part of a photograph that spans the type's range. One band gives two dimensions."""
    rgb = np.tile(_astronaut(), (2, 2, 1))[90 : 90 + height, 180 : 180 + width]
    pixels = np.dstack([rgb, rgb[::-1, ::-1]])[..., :bands]
    if np.dtype(dtype).kind == "f":
        pixels = pixels / 40 - 0.5
    else:
        limits = np.iinfo(dtype)
        pixels = pixels / 255 * (limits.max - limits.min) + limits.min
    pixels = pixels.astype(dtype)
    return pixels[..., 0].copy() if bands == 1 else pixels


def enlarged(pixels, scale=2, **options):
    """What the array interface makes of some pixels."""
    return srflow.upscale(np.asarray(pixels), scale, "bicubic", **options)


def run(source, name=None, **options):
    """Upscale a file to a sibling, by default of the same format, and give the result."""
    target = source.with_name(name or f"out-{source.name}")
    return upscale_file(source, target, **{"method": "bicubic"} | options)


def load(path, mode=None):
    """Decode a file with Pillow, leaving it closed."""
    image = Image.open(io.BytesIO(path.read_bytes()))
    image.load()
    return image.convert(mode) if mode else image


def profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def catalogue_exif(orientation=1):
    exif = Image.Exif()
    exif.update({270: "A caption", 271: "Maker", 274: orientation, 282: 300, 283: 300, 296: 2})
    exif[34665] = {36867: "2001:02:03 04:05:06", 40962: 53, 40963: 37}
    exif[34853] = {1: "N", 2: (10.0, 30.0, 0.0)}
    return exif.tobytes()


def mean_error(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def encoded(kind, **options):
    """A photograph's file, as Pillow writes it."""
    Image.fromarray(photo()).save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def xmp_with(attributes):
    rdf = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"'
    return f"<rdf:RDF {rdf}><rdf:Description {attributes}/></rdf:RDF>".encode()


def with_segment(jpeg, marker, payload):
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload + jpeg[2:]


def photoshop_resource(code, data):
    return b"8BIM" + struct.pack(">HHI", code, 0, len(data)) + data + bytes(len(data) % 2)


def samsung_trailer():
    record = struct.pack("<2xHI", 0x0A30, 16) + b"MotionPhoto_Data" + VIDEO
    directory = b"SEFH" + struct.pack("<II2xHII", 106, 1, 0x0A30, len(record), len(record))
    return record + directory + struct.pack("<I", len(directory)) + b"SEFT"


def phone_photo(kind):
    """A JPEG with a gain map in one of the three conventions, and that map."""
    if kind == "Ultra HDR":
        xmp = xmp_with('xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0"')
        picture = gain_map = encoded("JPEG", xmp=xmp)
    elif kind == "ISO":
        picture = gain_map = with_segment(
            encoded("JPEG"), 0xE2, b"urn:iso:std:iso:ts:21496:-1" + bytes(5)
        )
    else:
        role = 'a:AuxiliaryImageType="urn:com:apple:photo:2020:aux:hdrgainmap"'
        xmp = xmp_with(f'xmlns:a="http://ns.apple.com/pixeldatainfo/1.0/" {role}')
        picture, gain_map = encoded("JPEG"), encoded("JPEG", xmp=xmp)
    tags = struct.pack(">H" + "HHII" * 2 + "I", 2, 0xB001, 4, 1, 2, 0xB002, 7, 32, 38, 0)
    size = len(picture) + 4 + 12 + len(tags) + 32
    entries = struct.pack(">III4xIII4x", 0x030000, size, 0, 0, len(gain_map), size - 10)
    index = b"MPF\0MM\0*\0\0\0\x08" + tags + entries
    return with_segment(picture, 0xE2, index) + gain_map, gain_map
