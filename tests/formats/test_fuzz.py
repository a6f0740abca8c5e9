"""Mutated files give a result or an `ImageError`, soon and in little memory.

The run is seeded. For a longer one: ``python -m formats.test_fuzz ROUNDS SEED``, in ``tests``.
"""

import itertools
import logging
import random
import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from formats import samples
from formats.samples import catalogue_exif, encoded, photo, with_segment
from srflow import Options
from srflow.engine.upscaler import plan_size
from srflow.errors import ImageError
from srflow.formats import Encoding, OutputPage, open_image
from srflow.formats.page import decoding
from srflow.formats.table import format_to_write
from srflow.formats.writing import prepare_pages, write_pages

SECONDS_A_FILE, MORE_MEMORY, MOST_PIXELS = 10, 1 << 30, 100_000
EXTREMES = (b"\0", b"\1", b"\xff", b"\x7f\xff", b"\xff" * 4, bytes(4), b"\0\0\0\1", b"\0\0\0\x08")
AUXILIARY = b"""<PAMDataset><GeoTransform>1, 2, 0, 4, 0, -2</GeoTransform>
<GCPList><GCP Pixel="1" Line="2" X="3" Y="4"/></GCPList>
<Metadata domain="RPC"><MDI key="LINE_OFF">5</MDI></Metadata>
<PAMRasterBand band="1"><NoDataValue>0</NoDataValue></PAMRasterBand></PAMDataset>"""


def seeds(folder):
    """Give a file for each parser of srflow's own, by the name that it must have."""
    tagged = {"exif": catalogue_exif(6), "xmp": samples.XMP}
    frames = {"save_all": True, "append_images": [Image.fromarray(photo()[::-1])], "duration": 50}
    paths = b"Photoshop 3.0\0" + samples.photoshop_resource(2000, bytes(26))
    keys = [(33550, "d", 3, (1, 1, 0), False), (33922, "d", 6, (0,) * 6, False)]
    keys += [(34735, "H", 8, (1, 1, 0, 1, 1024, 0, 1, 1), False), (42112, "s", 0, "<a/>", False)]
    stack = np.zeros((2, 16, 16), np.uint8)
    tifffile.imwrite(folder / "map.tif", stack[0], extratags=keys, bitspersample=4)
    tifffile.imwrite(folder / "ome.tif", stack, ome=True, tile=(16, 16), compression="zlib")
    tifffile.imwrite(folder / "imagej.tif", stack, imagej=True, metadata={"Labels": ["a", "b"]})
    pillow_heif.from_pillow(Image.fromarray(photo(64, 64))).save(folder / "a.heic", quality=9)
    written = [(path.name, path.read_bytes()) for path in sorted(folder.iterdir())]
    (folder / "placed.png").write_bytes(encoded("PNG"))
    return [
        *written,
        ("a.jpg", samples.phone_photo("Ultra HDR")[0] + samples.samsung_trailer()),
        ("a.jpg", with_segment(encoded("JPEG", progressive=True, **tagged), 0xED, paths)),
        ("a.png", encoded("PNG", exif=tagged["exif"], dpi=(9, 9), **frames)),
        ("a.gif", encoded("GIF", comment="a", **frames)),
        ("a.webp", encoded("WEBP", **tagged, **frames)),
        ("a.avif", encoded("AVIF", **tagged)),
        ("a.avif", encoded("AVIF", **frames)),
        ("a.jp2", encoded("JPEG2000")),
        ("a.tif", encoded("TIFF", exif=tagged["exif"])),
        *((f"a.{kind}", encoded(kind)) for kind in ("bmp", "tga", "ppm")),
        ("placed.png.aux.xml", AUXILIARY),
    ]


def mutated(data, rng):
    """Change a few places, most of them near the ends, where the structure is."""
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        near = int(rng.expovariate(1 / 200)) % len(data)
        at = rng.choice((near, near, len(data) - 1 - near, rng.randrange(len(data))))
        new = rng.choice((rng.randbytes(1), rng.choice(EXTREMES)))
        data[at : at + rng.choice((len(new),) * 9 + (rng.randrange(40),))] = new
    return bytes(data)


def copy(source, name):
    """Do all that a job does but the upscaling."""
    encoding = Encoding(warn=lambda message: None)
    with open_image(source, max_pixels=MOST_PIXELS) as pages:
        outputs = []
        for page in pages:
            with decoding():
                metadata = page.metadata.resized(
                    page.raster, partial(plan_size, options=Options(scale=1)), encoding.options
                )
                page.metadata.stripped()
            outputs.append(OutputPage(page.raster, iter([page.pixels[:, :]]), metadata))
        outputs = prepare_pages(outputs, format_to_write(name), encoding)
        write_pages(source.with_name("out"), name, outputs, encoding)


def fuzz(folder, rounds, seed):
    import resource
    import signal

    rng, files = random.Random(seed), seeds(folder)
    for number, (name, data) in enumerate(itertools.chain(*[files] * (rounds + 1))):
        if number == len(files):  # The clean files have loaded every library.
            used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + MORE_MEMORY,) * 2)
        is_clean = number < len(files)
        (folder / name).write_bytes(data if is_clean else mutated(data, rng))
        print(number, name, flush=True)
        signal.setitimer(signal.ITIMER_PROF, SECONDS_A_FILE)  # It counts only this process's work.
        with suppress(*[] if is_clean else [ImageError]):
            target = "b.tif" if is_clean else rng.choice(("b.tif", "b.png", "b.jpg", "b.webp"))
            copy(folder / name.removesuffix(".aux.xml"), target)


@pytest.mark.skipif(sys.platform != "linux", reason="The caps are Linux's.")
def test_mutated_files():
    command = [sys.executable, "-m", "formats.test_fuzz", "40", "0"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-100:] + result.stderr[-3000:]


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        fuzz(Path(scratch), *map(int, sys.argv[1:]))
