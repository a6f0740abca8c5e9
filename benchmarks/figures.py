"""Draw the README's pictures: ``python benchmarks/figures.py SET5 BSD100``."""

import io
from functools import partial
from pathlib import Path

import click
import numpy as np
import skimage.data
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

import peers
import srflow
from speed_setup import Bench

_IMAGES = Path(__file__).parents[1] / "docs" / "images"
_METHODS = "jor", "cascade"
_SCALE, _SIDE, _ZOOM, _GAP, _LABEL = 3, 144, 2, 6, 30

#: PSNR on Set5 at x2, as published.
_PUBLISHED = {peers.FSRCNN: 37.00, peers.M4C8: 36.93, peers.M4C16: 37.33}


def comparison() -> Image.Image:
    """Return a sheet with a JPEG of quality 75 and a logo, as each method enlarges them."""
    photograph = Image.fromarray(skimage.data.astronaut()[:510, :510])
    _reduced(photograph).save(file := io.BytesIO(), "JPEG", quality=75)
    logo = _logo()
    rows = [(photograph, Image.open(file), (150, 45)), (logo, _reduced(logo), (0, 0))]
    names = "input", "Lanczos", *_METHODS, "original"
    step = _SIDE * _ZOOM + _GAP
    sheet = Image.new("RGB", (len(names) * step - _GAP, len(rows) * step + _LABEL - _GAP), "white")
    for row, (sharp, small, (left, top)) in enumerate(rows):
        plain = (small.resize(sharp.size, Image.Resampling[how]) for how in ("NEAREST", "LANCZOS"))
        pictures = *plain, *(srflow.upscale(small, _SCALE, method) for method in _METHODS), sharp
        for column, picture in enumerate(pictures):
            crop = picture.crop((left, top, left + _SIDE, top + _SIDE))
            crop = crop.resize((_SIDE * _ZOOM,) * 2, Image.Resampling.NEAREST)
            sheet.paste(crop, (column * step, _LABEL + row * step))
    for column, name in enumerate(names):
        ImageDraw.Draw(sheet).text(
            (column * step + 2, 4), name, "black", ImageFont.load_default(18)
        )
    return sheet


def _reduced(image: Image.Image) -> Image.Image:
    return image.resize((image.width // _SCALE, image.height // _SCALE), Image.Resampling.BICUBIC)


def _logo() -> Image.Image:
    logo = Image.new("RGB", (4 * _SIDE,) * 2, "white")
    pen = ImageDraw.Draw(logo)
    pen.ellipse((40, 24, 536, 380), (0, 135, 70), (250, 200, 30), 22)
    pen.text((288, 200), "Cafe", (235, 30, 40), ImageFont.load_default(180), "mm", stroke_width=4)
    pen.text((288, 470), "open daily", (220, 20, 40), ImageFont.load_default(110), "mm")
    return logo.reduce(4)


def quality_against_speed(set5: Path, bench: Bench) -> Figure:
    """Return PSNR against the time for 1920 x 1080 pixels at x2."""
    grey = bench.image("grey")
    times = 1000 * bench.race(
        *(network.prepare(grey, 2, bench.threads) for network in _PUBLISHED),
        *(partial(srflow.upscale, grey, 2, method, threads=bench.threads) for method in _METHODS),
    )
    scores = [*_PUBLISHED.values(), *(srflow.evaluate(set5, 2, method=m).psnr for m in _METHODS)]
    names = [*(network.name for network in _PUBLISHED), *_METHODS]
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    groups = {
        "networks, under OpenVINO": np.s_[: len(_PUBLISHED)],
        "srflow": np.s_[len(_PUBLISHED) :],
    }
    for (label, part), marker in zip(groups.items(), "so", strict=True):
        axes.scatter(times[part], scores[part], marker=marker, label=label, zorder=2)
    for name, *point in zip(names, times, scores, strict=True):
        axes.annotate(name, point, (7, -3), textcoords="offset points")
    axes.set(xlabel="Milliseconds for 1920 x 1080 at x2", ylabel="PSNR on Set5 (dB)")
    axes.set_xlim(0, 1.2 * times.max())
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    return figure


@click.command(help=__doc__)
@click.argument("set5", type=click.Path(exists=True, path_type=Path))
@click.argument("photographs", type=click.Path(exists=True, path_type=Path))
def main(set5: Path, photographs: Path) -> None:
    """Write both into docs/images."""
    comparison().save(_IMAGES / "comparison.png", optimize=True)
    bench = Bench(photographs, _METHODS, (), threads=2, turns=10)
    quality_against_speed(set5, bench).savefig(_IMAGES / "quality-against-speed.png", dpi=100)


if __name__ == "__main__":
    main()
