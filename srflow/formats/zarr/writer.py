"""Write OME-Zarr on one machine, with all levels in one pass from top to bottom."""

from collections.abc import Sequence
from pathlib import Path

from srflow.formats.page import Encoding, OutputPage
from srflow.formats.pyramid import PyramidTile, cut_tiles
from srflow.formats.stack import Position
from srflow.formats.threads import map_in_order
from srflow.formats.zarr.store import Store


def write(path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
    """Write pages as one image with a pyramid."""
    store, stack = Store.plan(path, pages)
    store.create(encoding.options.compression)

    def write_shard(shard: tuple[Position, PyramidTile]) -> None:
        position, (level, row, column, pixels) = shard
        store.write(level, position, row * store.shard[0], column * store.shard[1], pixels)

    shards = (
        (position, tile)
        for position, page in zip(stack.positions, pages, strict=True)
        for tile in cut_tiles(page, store.levels, store.shard, path.parent)
    )
    for _ in map_in_order(write_shard, shards, encoding.threads):
        encoding.checkpoint()
    store.describe(stack, pages[0])
