"""Time and peak memory of ``srflow upscale`` on huge tiled TIFFs, against their targets.

    python benchmarks/gigapixel.py [CASE]... [--folder FOLDER] [--method METHOD]

The inputs are mosaics of photographs, made on the spot. Each output's far corner is read back and
compared with that window computed alone. The case ``tall`` needs 25 GB of free disk.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import pyvips
import skimage.data
import tifffile
import zarr
from numpy.typing import NDArray

import srflow
from srflow import Options
from srflow.engine.upscaler import Upscaler
from srflow.formats import open_image

TILE = 256
CORNER = 256


@dataclass(frozen=True)
class Case:
    """An input's size, the command's extra arguments, the targets, and the output's format."""

    width: int
    height: int
    arguments: tuple[str, ...] = ()
    max_megabytes: float = 700
    max_seconds: float = float("inf")
    min_file_bytes: int = 0
    bands: int = 3
    suffix: str = ".tif"


CASES = {
    "short": Case(16_640, 1_664),
    "square": Case(16_640, 16_640, max_seconds=60),
    "pyramid": Case(16_640, 16_640, ("--pyramid",), max_seconds=60),
    "tall": Case(16_640, 166_400, max_seconds=600, min_file_bytes=2**32),
    "wide": Case(100_000, 1_536, max_megabytes=1000),
    "widest": Case(1_999_000, 256, max_megabytes=1000),
    "bands": Case(10_000, 256, ("--denoise", "1"), max_megabytes=1000, bands=224),
    "zarr": Case(150_000, 1_536, max_megabytes=1000, suffix=".zarr"),
    "uncompressed": Case(20_480, 18_432, ("--compression", "none"), min_file_bytes=2**32),
}


def write_mosaic(path: Path, case: Case) -> None:
    """Write a deflated, tiled TIFF of photographs without holding it in memory."""
    photographs = (skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea())
    dtype, bands = np.uint8 if case.bands == 3 else np.float32, np.arange(case.bands) % 3
    tiles = (
        zlib.compress(
            photograph[top : top + TILE, left : left + TILE, bands].astype(dtype).tobytes()
        )
        for photograph in photographs
        for top in range(0, photograph.shape[0] - TILE, 40)
        for left in range(0, photograph.shape[1] - TILE, 90)
    )
    tifffile.imwrite(
        path,
        itertools.cycle(tiles),
        shape=(case.height, case.width, case.bands),
        dtype=dtype,
        photometric="rgb" if case.bands == 3 else "minisblack",
        planarconfig="contig",
        tile=(TILE, TILE),
        compression="zlib",
        bigtiff=True,
    )


def far_corner(path: Path, side: int) -> NDArray:
    """Read the bottom right of a TIFF through libtiff, or of a store through zarr."""
    if path.is_dir():
        return zarr.open_array(path / "0", mode="r")[:, -side:, -side:].transpose(1, 2, 0)
    image = pyvips.Image.tiffload(path, fail_on="warning", revalidate=True)
    return image.crop(image.width - side, image.height - side, side, side).numpy()


def measure(case: Case, folder: Path, method: str) -> tuple[str, bool]:
    """Run a case. Give its row of the table, and whether it met its targets."""
    source, target = folder / "input.tif", folder / f"output{case.suffix}"
    write_mosaic(source, case)
    command = [sys.executable, "-m", "srflow", "upscale", source, "-o", target, "-m", method]
    started = time.perf_counter()
    process = subprocess.Popen([*command, "--json", *case.arguments], stdout=subprocess.PIPE)
    report = json.loads(process.stdout.read())
    _, _, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6

    options = Options(method=method, denoise=float("--denoise" in case.arguments))
    with open_image(source) as [page]:
        last = slice(-2 * CORNER, None)
        expected = Upscaler(page.raster, page.pixels, options).window(page.pixels, last, last)
    is_exact = np.array_equal(far_corner(target, 2 * CORNER), expected)
    size = sum(path.stat().st_size for path in (target, *target.rglob("*")))
    is_met = (
        is_exact
        and megabytes < case.max_megabytes
        and seconds < case.max_seconds
        and size > case.min_file_bytes
    )
    cells = (
        f"{case.width:,} x {case.height:,}",
        f"{report['width'] * report['height'] / 1e9:.2f} Gpx, {size / 1e9:.1f} GB",
        f"{seconds:.1f} s",
        f"{usage.ru_utime + usage.ru_stime:.1f} s",
        f"{megabytes:.0f} MB",
        "exact" if is_exact else "DIFFERS",
    )
    return " | ".join(cells), is_met


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--folder", type=click.Path(exists=True), help="Where to put the files.")
@click.option("--method", default="jor")
def main(names: tuple[str, ...], folder: str | None, method: str) -> None:
    """Print a Markdown table, and exit with 1 if a target was missed."""
    srflow.upscale(skimage.data.astronaut(), method=method)  # Compiling is not what is measured.
    click.echo("| Case | Input | Output | Time | Processor time | Peak memory | Corner | Targets |")
    click.echo("|---" * 8 + "|")
    outcomes = []
    for name in names or CASES:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            row, is_met = measure(CASES[name], Path(scratch), method)
        click.echo(f"| {name} | {row} | {'met' if is_met else 'MISSED'} |")
        outcomes.append(is_met)
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
