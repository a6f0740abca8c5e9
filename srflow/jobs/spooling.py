"""Stream an image whose rows are so large that too few of them fit in memory.

A strip of two rows would need fifty of input for its halo. So tall slabs are computed in panels,
from left to right, while their input and their output wait on the disk.
"""

import math
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from srflow.engine.tiling import LOW_STRIP_BYTES, READ_AHEAD_BYTES
from srflow.engine.upscaler import Upscaler
from srflow.formats.page import KEPT_BYTES, Page
from srflow.formats.spool import Spool, cut

#: A panel, a strip or a piece of the input takes about this much memory.
_PIECE_BYTES = 32 << 20
#: Streaming through memory needs room for a strip of this many rows, and for its input.
_LOWEST_STRIP = 16
#: A slab has this many rows of input, or fewer if its output would be larger than this.
_SLAB_ROWS, _SLAB_BYTES = 128, 2 << 30


def needs_spooling(page: Page, upscaler: Upscaler) -> bool:
    """Tell whether a page is too wide to stream through memory, and need not be held whole."""
    down, across = upscaler.zoom
    if min(down, across) < 1 or page.held_pixels >= page.raster.height * page.raster.width:
        return False
    strip = min(_LOWEST_STRIP, upscaler.output.height)
    rows = min(math.ceil(strip / down) + 2 * upscaler.pipeline.halo, page.raster.height)
    return (
        strip * upscaler.output.row_bytes > LOW_STRIP_BYTES
        or rows * page.raster.row_bytes > READ_AHEAD_BYTES
        or (page.tile is not None and page.tile[0] * page.raster.row_bytes > KEPT_BYTES)
    )


def spooled_strips(
    page: Page, upscaler: Upscaler, folder: Path, advance: Callable[[int], None]
) -> Generator[NDArray[Any]]:
    """Yield the output from top to bottom, by way of two nameless files in `folder`.

    `advance` is called often, with the number of pixels that were just computed.
    """
    output, down = upscaler.output, upscaler.zoom[0]
    slab_rows = max(min(math.ceil(_SLAB_ROWS * down), _SLAB_BYTES // output.row_bytes), 1)
    panel_columns = math.ceil(_PIECE_BYTES / (slab_rows * output.pixel_bytes))
    strip_rows = math.ceil(_PIECE_BYTES / output.row_bytes)
    slabs = list(cut(slice(0, output.height), slab_rows))
    window_rows = max(map(len, upscaler.reads(0, (range(output.height)[each] for each in slabs))))
    with ExitStack() as resources:
        piece_size = _piece_size(page)
        decoded = Spool(page.raster, window_rows + piece_size[0], folder, resources)
        source = _DecodedOnce(page, decoded, piece_size, lambda: advance(0))
        slab = Spool(output, slab_rows, folder, resources)
        for rows in slabs:
            for columns in cut(slice(0, output.width), panel_columns):
                slab[rows, columns] = panel = upscaler.window(source, rows, columns)
                advance(math.prod(panel.shape[:2]))
            for strip in cut(rows, strip_rows):
                advance(0)
                yield slab[strip, 0 : output.width]


def _piece_size(page: Page) -> tuple[int, int]:
    """Return how much of a page to decode at once: whole tiles, or else whole rows."""
    raster = page.raster
    height, width = page.tile or (math.ceil(_PIECE_BYTES / raster.row_bytes), raster.width)
    return height, width * max(_PIECE_BYTES // (height * width * raster.pixel_bytes), 1)


@dataclass
class _DecodedOnce:
    """A page's pixels, for windows whose top never moves up."""

    page: Page
    spool: Spool
    piece_size: tuple[int, int]
    checkpoint: Callable[[], None]
    decoded_rows: int = 0

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[Any]:
        raster, (height, width) = self.page.raster, self.piece_size
        while self.decoded_rows < window[0].stop:
            rows = slice(self.decoded_rows, min(self.decoded_rows + height, raster.height))
            for columns in cut(slice(0, raster.width), width):
                self.spool[rows, columns] = self.page.pixels[rows, columns]
                self.checkpoint()
            self.decoded_rows = rows.stop
        return self.spool[window]
