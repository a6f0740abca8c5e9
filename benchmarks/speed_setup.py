"""What the sections of the speed benchmark share: their inputs, and the stopwatch."""

import functools
import io
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from srflow.formats import read_image
from srflow.scoring.evaluation import image_files

#: A header, then the rows under it.
Table = Iterator[list[str]]

#: Height and width. The last gives 1.1 gigapixels at x2.
SIZES = {"thumbnail": (120, 160), "photo": (3000, 4000), "gigapixel": (16_640, 16_640)}
TYPES = ("grey", "RGB", "RGBA", "16-bit")


@dataclass(frozen=True)
class Bench:
    """The choices of one run."""

    photographs: Path
    methods: Sequence[str]
    sizes: Sequence[str]
    threads: int
    turns: int

    def image(self, kind: str, height: int = 1080, width: int = 1920) -> NDArray:
        """Return a detailed picture of one of `TYPES`."""
        mosaic = _mosaic(self.photographs)
        extra = max(height - len(mosaic), 0), max(width - mosaic.shape[1], 0)
        rgb = np.pad(mosaic[:height, :width], ((0, extra[0]), (0, extra[1]), (0, 0)), "symmetric")
        if kind == "RGBA":  # A cut-out, with a soft edge.
            y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
            inside = 1 - np.hypot(y, x, dtype=np.float32)
            return np.dstack([rgb, (inside * 30_000).clip(0, 255).astype(np.uint8)])
        grey = np.ascontiguousarray(rgb[..., 1])
        return {"grey": grey, "RGB": rgb, "16-bit": grey * np.uint16(257)}[kind]

    def race(self, *contestants: Callable[[], object]) -> NDArray[np.float64]:
        """Return each contestant's best seconds. They take turns, each for up to 20 s in all."""
        times: list[list[float]] = [[] for _ in contestants]
        for _ in range(self.turns + 1):
            for contestant, own in zip(contestants, times, strict=True):
                if sum(own) < 20:
                    own.append(_seconds(contestant))
        return np.array([min(own) for own in times])


def through_jpeg(pixels: NDArray[np.uint8], quality: int) -> NDArray[np.uint8]:
    """Return the pixels as Pillow saves and loads them."""
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def print_table(title: str, rows: Table) -> None:
    """Print Markdown, each row as soon as it is known."""
    header = next(rows)
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def duration(seconds: float) -> str:
    """Format a time with about three digits."""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _seconds(task: Callable[[], object]) -> float:
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


@functools.cache
def _mosaic(folder: Path) -> NDArray[np.uint8]:
    """Return 7 x 4 pieces of 300 pixels, one from each colour photograph."""
    images = (read_image(path)[1] for path in image_files(folder))
    pieces = (image[:300, :300] for image in images if image.dtype == np.uint8)
    usable = itertools.cycle(piece for piece in pieces if piece.shape == (300, 300, 3))
    return np.vstack([np.hstack(list(itertools.islice(usable, 7))) for _ in range(4)])
