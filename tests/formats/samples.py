"""Pictures and shorthands for the tests of files."""

import functools
import io

import numpy as np
import skimage.data
from PIL import Image, ImageCms

import srflow
from srflow.jobs import upscale_file

XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><dc:subject>harbour</dc:subject></x:xmpmeta>'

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
