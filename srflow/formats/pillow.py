"""What libvips's wheel lacks: BMP, TGA, PPM and animated AVIF, through Pillow."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from srflow.formats.metadata import CM_PER_INCH, Metadata, Resolution
from srflow.formats.page import DecodedOnDemand, Encoding, OutputPage, Page
from srflow.formats.strips import whole
from srflow.raster import Raster


def read_bmp(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a BMP file."""
    return read_frames(path, resources, "BMP")


def read_tga(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a TGA file."""
    return read_frames(path, resources, "TGA")


def read_ppm(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a PBM, PGM or PPM file."""
    image = _open(path, resources, "PPM")
    page = _page(image, 0)
    codec, _, offset, arguments = image.tile[0]
    white = arguments[-1] if codec == "ppm" and isinstance(arguments, tuple) else 0
    if image.mode != "RGB" or white < 256:
        return [page]

    def decode() -> NDArray[Any]:  # Pillow would cut deep colour to 8 bits.
        samples = np.fromfile(path, ">u2", 3 * image.width * image.height, offset=offset)
        levels = np.rint(np.minimum(np.arange(1 << 16) / white, 1) * 0xFFFF).astype(np.uint16)
        return np.take(levels, samples).reshape(page.raster.shape)

    raster = replace(page.raster, dtype=np.dtype(np.uint16))
    return [replace(page, raster=raster, pixels=DecodedOnDemand(decode))]


def read_frames(path: Path, resources: ExitStack, name: str) -> list[Page]:
    """Describe a file in the format that Pillow calls `name`, with a page for each frame."""
    image = _open(path, resources, name)
    count = getattr(image, "n_frames", 1)
    pages = [_page(image, index) for index in range(count)]
    return [replace(page, held_pixels=count * page.held_pixels) for page in pages]


def write_bmp(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write a BMP file."""
    if pages[0].raster.alpha:  # Pillow omits the header that tells readers of the alpha.
        import imagecodecs

        rgba = whole(pages[0])[..., [0, 1, 2, 3] if pages[0].raster.rgb else [0, 0, 0, 1]]
        path.write_bytes(imagecodecs.bmp_encode(np.ascontiguousarray(rgba)))
        return
    resolution = pages[0].metadata.resolution
    dpi = resolution.per(CM_PER_INCH) if resolution and resolution.unit else (0, 0)
    _write(path, pages, "BMP", dpi=dpi)


def write_tga(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write a run-length TGA file."""
    _write(path, pages, "TGA", rle=True)


def _open(path: Path, resources: ExitStack, name: str) -> ImageFile.ImageFile:
    """Open a file without `Image.open`, whose limit on pixels is far below srflow's."""
    Image.init()
    opener, _ = Image.OPEN[name]
    return opener(resources.enter_context(path.open("rb")), "")


def _page(image: ImageFile.ImageFile, index: int) -> Page:
    delay = None
    if getattr(image, "is_animated", False):
        image.seek(index)
        image.load()  # Only then is the duration known.
        delay = image.info["duration"]
    is_grey, has_alpha = image.mode in ("1", "L", "LA"), image.has_transparency_data
    is_plain = image.mode in ("I", "F")
    mode = image.mode if is_plain else ("L" if is_grey else "RGB") + "A" * has_alpha
    dtype = np.dtype({"I": np.uint16, "F": np.float32}.get(mode[0], np.uint8))

    def decode() -> NDArray[Any]:
        image.seek(index)
        return np.array(image.convert(mode), dtype)

    raster = Raster(
        image.height,
        image.width,
        Image.getmodebands(mode),
        dtype,
        rgb=mode.startswith("RGB"),
        alpha="straight" if mode.endswith("A") else None,
    )
    x, y = image.info.get("dpi", (0, 0))
    metadata = Metadata(
        lossy=image.format == "AVIF",
        icc=image.info.get("icc_profile"),
        xmp=image.info.get("xmp"),
        resolution=Resolution.from_tags(x, y, 2),
        delay=delay,
    ).with_exif(image.info.get("exif"))
    return Page(raster, DecodedOnDemand(decode), metadata, raster.height * raster.width)


def _write(path: Path, pages: Sequence[OutputPage], name: str, **options: Any) -> None:
    [page] = pages
    pixels = whole(page)
    image = Image.fromarray(pixels[..., 0] if page.raster.bands == 1 else pixels)
    image.save(path, name, **options)
