"""Time srflow against its peers, which take turns with it in one run.

    python benchmarks/speed.py PHOTOGRAPHS [SECTION]... [-m METHOD]... [--size SIZE]...

The inputs are mosaics of the photographs in the folder PHOTOGRAPHS. Each time is the best of a few
turns. It prints Markdown tables.

\b
peers       arrays, against FSRCNN and ECBSR under OpenVINO
subjects    busy and smooth photographs, a page, a slide, and noise
jpeg        a decoded JPEG in grey and in colour, against waifu2x
types       RGB, RGBA and 16 bits against grey, and one thread against all
stages      each stage's share of the time
files       whole processes, to JPEG, PNG and TIFF, against libvips's bicubic resize
interfaces  array, file, folder, daemon, Dask and training
start       --help, a small file, and the first run's compiling
"""  # noqa: D301

import contextlib
import tempfile
from pathlib import Path

import click

import speed_arrays
import speed_processes
import srflow
from speed_setup import SIZES, Bench, print_table

SECTIONS = {
    "peers": speed_arrays.against_peers,
    "subjects": speed_arrays.by_subject,
    "jpeg": speed_arrays.on_jpeg,
    "types": speed_arrays.by_type,
    "stages": speed_arrays.by_stage,
    "files": speed_processes.file_to_file,
    "interfaces": speed_processes.by_interface,
    "start": speed_processes.start_up,
}


@click.command(help=__doc__)
@click.argument("photographs", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("-m", "--method", "methods", multiple=True, default=("jor",), help="Or: all.")
@click.option(
    "--size", "sizes", multiple=True, type=click.Choice(list(SIZES)), default=("thumbnail", "photo")
)
@click.option("-j", "--threads", default=2)
@click.option("--turns", default=5)
def main(
    photographs: Path,
    sections: tuple[str, ...],
    methods: tuple[str, ...],
    sizes: tuple[str, ...],
    threads: int,
    turns: int,
) -> None:
    """Run the sections in a temporary folder."""
    names = srflow.method_names() if "all" in methods else methods
    bench = Bench(photographs, names, sizes, threads, turns)
    for section in sections or SECTIONS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            print_table(section, SECTIONS[section](bench))


if __name__ == "__main__":
    main()
