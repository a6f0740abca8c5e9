"""Write DeepZoom: a descriptor, and beside it a folder with a tile pyramid for web viewers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from srflow.formats.jpeg import writer as jpeg
from srflow.formats.metadata import Metadata
from srflow.formats.page import Encoding, OutputPage
from srflow.formats.png import writer as png
from srflow.formats.pyramid import PyramidTile, cut_tiles, pyramid_levels
from srflow.formats.threads import map_in_order

_TILE = 256
_DESCRIPTOR = """<?xml version="1.0" encoding="UTF-8"?>
<Image xmlns="http://schemas.microsoft.com/deepzoom/2008"
  Format="{suffix}" Overlap="0" TileSize="{tile}">
  <Size Width="{width}" Height="{height}"/>
</Image>
"""
#: A profile goes into every tile, so those of megabytes, which slides have, are left out.
_MAX_PROFILE_BYTES = 8192


def write(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write JPEG tiles, or PNG tiles for alpha or for any other compression that was asked for."""
    [page] = pages
    raster, icc = page.raster, page.metadata.icc
    is_png = raster.alpha or encoding.options.compression not in (None, "jpeg")
    suffix, write_tile = ("png", png.write) if is_png else ("jpeg", jpeg.write)
    if icc and len(icc) > _MAX_PROFILE_BYTES:
        encoding.warn("its ICC profile is too large to repeat in every DeepZoom tile")
        icc = None
    levels = pyramid_levels(raster, 1)
    folders = [Path(f"{path}_files", str(number)) for number in reversed(range(len(levels)))]
    for folder in folders:
        folder.mkdir(parents=True)
    serial = replace(encoding, threads=1)

    def save(tile: PyramidTile) -> None:
        height, width, _ = tile.pixels.shape
        shape = replace(raster, height=height, width=width)
        picture = OutputPage(shape, iter([tile.pixels]), Metadata(icc=icc))
        write_tile(folders[tile.level] / f"{tile.column}_{tile.row}.{suffix}", [picture], serial)

    tiles = cut_tiles(page, levels, (_TILE, _TILE), path.parent)
    for _ in map_in_order(save, tiles, encoding.threads):
        encoding.checkpoint()
    path.write_text(
        _DESCRIPTOR.format(suffix=suffix, tile=_TILE, width=raster.width, height=raster.height)
    )
