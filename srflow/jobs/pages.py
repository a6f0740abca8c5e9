"""Turn an input's pages into the output's, which are computed as a writer takes their strips."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.formats.limits import check_held
from srflow.formats.options import FileOptions
from srflow.formats.page import DecodedOnDemand, Page
from srflow.formats.strips import rows_per_piece
from srflow.formats.table import Format, Holds
from srflow.options import Options
from srflow.raster import Raster
from srflow.upscaler import output_size

#: For each EXIF orientation: whether to transpose, and then the steps down and across.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def prepare_input(page: Page, target: Format, options: Options, file_options: FileOptions) -> Page:
    """Strip a page's metadata if asked, and turn it upright if the output will lack the tag."""
    pixels = page.raster.height * page.raster.width
    if options.edges == "wrap":
        check_held(pixels, file_options.max_pixels, "wrapping the edges")
    if file_options.strip:
        page = replace(page, metadata=page.metadata.stripped())
    if page.metadata.orientation != 1 and (
        file_options.strip or Holds.METADATA not in target.holds
    ):
        check_held(pixels, file_options.max_pixels, "turning it upright")
        return _upright(page)
    return page


def stored_options(page: Page, options: Options) -> Options:
    """Swap a target width and height, which mean the picture as shown, if it is stored sideways."""
    is_sideways = page.metadata.orientation >= 5
    return replace(options, width=options.height, height=options.width) if is_sideways else options


def output_raster(page: Page, options: Options) -> Raster:
    """Describe a page's output without reading pixels."""
    height, width = output_size(page.raster, stored_options(page, options))
    return replace(page.raster, height=height, width=width, jpeg_table=None)


def repeat_pixels(page: Page, output: Raster) -> Generator[NDArray[Any]]:
    """Yield strips in which each pixel copies the nearest input pixel, as class codes need."""
    height, width, _ = page.raster.shape
    rows = (2 * np.arange(output.height) + 1) * height // (2 * output.height)
    columns = (2 * np.arange(output.width) + 1) * width // (2 * output.width)
    step = rows_per_piece(output)
    for top in range(0, output.height, step):
        wanted = rows[top : top + step]
        window = page.pixels[int(wanted[0]) : int(wanted[-1]) + 1, 0:width]
        yield window.take(columns, axis=1)[wanted - wanted[0]]


def _upright(page: Page) -> Page:
    raster, metadata = page.raster, page.metadata
    transposes, down, across = _TURNS[metadata.orientation]

    def turn() -> NDArray[Any]:
        stored = page.pixels[0 : page.raster.height, 0 : page.raster.width]
        return np.ascontiguousarray(
            (stored.swapaxes(0, 1) if transposes else stored)[::down, ::across]
        )

    if transposes:
        raster = replace(raster, height=raster.width, width=raster.height)
        if old := metadata.resolution:
            metadata = replace(metadata, resolution=replace(old, x=old.y, y=old.x))
    return Page(raster, DecodedOnDemand(turn), replace(metadata, orientation=1))
