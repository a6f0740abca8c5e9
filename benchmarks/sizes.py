"""Time target sizes, pipes, plain interpolation and a pyvips chain, beside libvips.

    python benchmarks/sizes.py [CASE]...

Each figure is a whole process. libvips runs ``thumbnail``, which is what ``vipsthumbnail`` calls,
or ``resize``. The exit status is 1 if srflow takes 1 GB of memory in any case.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click
import pyvips

import gigapixel

MAX_MEGABYTES = 1000

#: Width and height.
INPUTS = {
    "tiny.jpg": (120, 80),
    "small.jpg": (600, 400),
    "photo.jpg": (6000, 4000),
    "huge.tif": (16_640, 12_032),
}

#: A small process starts each contestant, since a child's peak memory begins at its parent's.
_STOPWATCH = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=open("stdout", "wb")).pid, 0)
megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
print([time.perf_counter() - start, megabytes])
sys.exit(status != 0)
"""
_LIBVIPS = """
import sys, pyvips
name, Image = sys.argv[1], pyvips.Image
image = Image.new_from_file(name, access="sequential")
{}.jpegsave("out.jpg", Q=95)
"""
_CHAIN = """
import sys, pyvips, srflow
srflow.upscale(pyvips.Image.new_from_file(sys.argv[1])).jpegsave("out.jpg", Q=95)
"""


@dataclass(frozen=True)
class Case:
    """An input, the options of ``srflow upscale`` or None for the chain, and libvips's image."""

    input: str
    options: str | None
    libvips: str


def _boxed(name: str, width: int, height: int, *, cover: bool = False) -> Case:
    return Case(
        name,
        f"--width {width} --height {height} --fit {'cover' if cover else 'inside'}",
        f"Image.thumbnail(name, {width}, height={height}, crop='{'centre' if cover else 'none'}')",
    )


CASES = {
    "x15": _boxed("tiny.jpg", 1800, 1200),
    "small": _boxed("small.jpg", 180, 120),
    "photo": _boxed("photo.jpg", 1800, 1200),
    "cover": _boxed("photo.jpg", 400, 400, cover=True),
    "huge": _boxed("huge.tif", 1800, 1200),
    "pipe-small": Case("small.jpg", "-o -", "image.resize(2)"),
    "pipe": Case("photo.jpg", "-o -", "image.resize(2)"),
    "nearest": Case("photo.jpg", "-m nearest", "image.resize(2, kernel='nearest')"),
    "lanczos": Case("photo.jpg", "-m lanczos", "image.resize(2, kernel='lanczos3')"),
    "chain-small": Case("small.jpg", None, "image.resize(2)"),
    "chain": Case("huge.tif", None, "image.resize(2)"),
}


def write_input(path: Path) -> None:
    """Write one of `INPUTS`, a mosaic of photographs."""
    mosaic = path.with_suffix(".tif")
    gigapixel.write_mosaic(mosaic, gigapixel.Case(*INPUTS[path.name]))
    if path != mosaic:
        pyvips.Image.tiffload(mosaic).jpegsave(path, Q=92)


def measure(arguments: list[str], source: Path) -> list[float]:
    """Return the seconds and megabytes of a Python process. A quick one gets the best of two."""
    command = [sys.executable, "-c", _STOPWATCH, sys.executable, *arguments]
    runs: list[list[float]] = []
    while len(runs) < (1 if source.name == "huge.tif" else 2):
        with source.open("rb") as file:
            runs.append(json.loads(subprocess.check_output(command, stdin=file, cwd=source.parent)))
    return min(runs)


def srflow_arguments(case: Case) -> list[str]:
    """Return what follows ``python`` for srflow's side of a case."""
    if case.options is None:
        return ["-c", _CHAIN, case.input]
    ends = "-" if "-o -" in case.options else f"{case.input} -o out.jpg --overwrite"
    return f"-m srflow upscale {ends} {case.options}".split()


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
def main(names: tuple[str, ...]) -> None:
    """Print a Markdown table."""
    click.echo("| Case | Input | srflow's options | srflow | libvips |\n" + "|---" * 5 + "|")
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for name in names or CASES:
            case = CASES[name]
            if not (source := Path(folder, case.input)).exists():
                write_input(source)
            ours = measure(srflow_arguments(case), source)
            theirs = measure(["-c", _LIBVIPS.format(case.libvips), case.input], source)
            size = "{:,} x {:,} {}".format(*INPUTS[case.input], source.suffix[1:])
            figures = " | ".join("{:.2f} s, {:.0f} MB".format(*each) for each in (ours, theirs))
            click.echo(f"| {name} | {size} | `{case.options or 'upscale(image)'}` | {figures} |")
            peaks.append(ours[1])
    sys.exit(max(peaks) >= MAX_MEGABYTES)


if __name__ == "__main__":
    main()
