"""The OME-Zarr 0.5 that srflow writes: its arrays, their shards, and its description."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec, GzipCodec

from srflow.common.raster import Raster
from srflow.errors import ImageError
from srflow.formats.page import OutputPage
from srflow.formats.pyramid import pyramid_levels
from srflow.formats.stack import Position, Span, Stack, stack_of

#: A viewer reads chunks; a writer writes shards, one file each. A shard is one row of chunks, since
#: a streaming writer must hold a full-width row of shards.
_CHUNK, _CHUNKS_IN_SHARD = 512, 8
#: A writer holds a shard of every band at once, so many bands get fewer and smaller chunks.
_SHARD_BYTES = 32 << 20
_MOST_BANDS_IN_SHARD = 4

#: The colours of red, green and blue channels.
RGB = ("FF0000", "00FF00", "0000FF")
_COLOURS = ("00FFFF", "FF00FF", "FFFF00", *RGB)
_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_CODECS = {
    "zstd": BloscCodec(cname="zstd", clevel=1, shuffle="bitshuffle"),
    "deflate": GzipCodec(level=1),
    "none": None,
}


@dataclass(frozen=True)
class Store:
    """An OME-Zarr image on its way to `path`. It can be pickled.

    Attributes
    ----------
    path : pathlib.Path
    levels : list of Raster
        A page at each level of the pyramid.
    counts : Position
        The number of pages along each axis.
    """

    path: Path
    levels: list[Raster]
    counts: Position

    @classmethod
    def plan(cls, path: Path, pages: Sequence[OutputPage]) -> tuple[Self, Stack]:
        """Lay out a store for some pages, without writing anything."""
        stack = stack_of(pages)
        return cls(path, pyramid_levels(pages[0].raster, _CHUNK), stack.counts), stack

    @property
    def shard(self) -> tuple[int, int]:
        """The height and width of a shard. A chunk is as high, and square."""
        side, affordable = _CHUNK, _SHARD_BYTES // self.levels[0].pixel_bytes
        while side**2 > affordable:
            side //= 2
        return side, side * min(affordable // side**2, _CHUNKS_IN_SHARD)

    def create(self, compression: str | None) -> None:
        """Make the empty arrays. Until `describe` is called, no reader takes them for an image."""
        if (compression := compression or "zstd") not in _CODECS:
            raise ImageError(f"OME-Zarr cannot use {compression}; use {' or '.join(_CODECS)}")
        group = zarr.create_group(self.path, zarr_format=3, overwrite=True)
        side, width = self.shard
        for number, level in enumerate(self.levels):
            sizes = self._sizes(level)
            chunk = dict.fromkeys(sizes, 1) | {axis: min(side, sizes[axis]) for axis in "yx"}
            shard = chunk | {
                "c": level.bands if level.bands <= _MOST_BANDS_IN_SHARD else 1,
                "x": min(width, math.ceil(level.width / chunk["x"]) * chunk["x"]),
            }
            group.create_array(
                str(number),
                shape=tuple(sizes.values()),
                dtype=level.dtype,
                chunks=tuple(chunk.values()),
                shards=tuple(shard.values()),
                compressors=_CODECS[compression],
                fill_value=0,
                dimension_names=tuple(sizes),
            )

    def write(
        self, level: int, position: Position, top: int, left: int, pixels: NDArray[Any]
    ) -> None:
        """Write ``(rows, columns, bands)`` pixels.

        They must be whole shards: two writers that share one silently undo each other's work.
        """
        rows, columns = slice(top, top + pixels.shape[0]), slice(left, left + pixels.shape[1])
        planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
        self._arrays[level][self._index(position, rows, columns)] = planes

    def read(self, level: int, position: Position, rows: slice, columns: slice) -> NDArray[Any]:
        """Read back a ``(rows, columns, bands)`` window."""
        planes = np.asarray(self._arrays[level][self._index(position, rows, columns)])
        return np.ascontiguousarray(planes.transpose(1, 2, 0))

    def shard_files(
        self, level: int, position: Position, rows: slice, columns: slice
    ) -> list[Path]:
        """List the files that hold a window."""
        array = self._arrays[level]
        assert array.shards is not None
        spans = [
            range(at, at + 1) if isinstance(at, int) else range(at.start // n, -(-at.stop // n))
            for at, n in zip(self._index(position, rows, columns), array.shards, strict=True)
        ]
        keys = map(array.metadata.encode_chunk_key, itertools.product(*spans))
        return [self.path / str(level) / key for key in keys]

    def describe(self, stack: Stack, first: OutputPage) -> None:
        """Add the attributes that make the arrays an image."""
        raster, metadata = first.raster, first.metadata
        sizes = self._sizes(raster)
        spans = {axis: stack.spans.get(axis, Span(size)) for axis, size in sizes.items()}
        multiscale = {
            "axes": [
                {"name": axis, "type": _TYPES[axis]} | ({"unit": span.unit} if span.unit else {})
                for axis, span in spans.items()
            ],
            "datasets": [
                {"path": str(level), "coordinateTransformations": _transforms(level, sizes, spans)}
                for level in range(len(self.levels))
            ],
        }
        ome: dict[str, Any] = {"version": "0.5", "multiscales": [multiscale]}
        if omero := stack.omero or _omero(raster, stack):
            ome["omero"] = omero
        # OME-Zarr has no words for these, and a second upscaling needs them.
        meaning = {
            "bands": raster.bands,
            "rgb": raster.rgb,
            "alpha": raster.alpha,
            "nodata": None if raster.nodata is None else str(raster.nodata),
            "colour": metadata.colour,
            "classes": metadata.classes,
            "software": metadata.software,
        }
        zarr.open_group(self.path, mode="r+").update_attributes({"ome": ome, "srflow": meaning})

    @functools.cached_property
    def _arrays(self) -> list["zarr.Array[Any]"]:
        paths = (self.path / str(level) for level in range(len(self.levels)))
        arrays = (zarr.open_array(path, mode="r+", zarr_format=3) for path in paths)
        # Looking for empty chunks costs more than compressing them.
        return [array.with_config({"write_empty_chunks": True}) for array in arrays]

    def _sizes(self, level: Raster) -> dict[str, int]:
        t, c, z = self.counts
        sizes = {"t": t, "c": c * level.bands, "z": z, "y": level.height, "x": level.width}
        return {axis: size for axis, size in sizes.items() if size > 1 or axis in "cyx"}

    def _index(self, position: Position, rows: slice, columns: slice) -> tuple[int | slice, ...]:
        bands = self.levels[0].bands
        channels = slice(position.c * bands, (position.c + 1) * bands)
        index: dict[str, int | slice] = {
            **position._asdict(),
            "c": channels,
            "y": rows,
            "x": columns,
        }
        return tuple(index[axis] for axis in self._sizes(self.levels[0]))


def _transforms(level: int, sizes: dict[str, int], spans: dict[str, Span]) -> list[dict[str, Any]]:
    """Place a level's sample centres, so that all levels cover the same ground."""
    scale, translation = [], []
    for axis, (length, _, start) in spans.items():
        finest = length / sizes[axis]
        scale.append(step := finest * (2**level if axis in "yx" else 1))
        translation.append((-finest / 2 if start is None else start) + step / 2)
    return [{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]


def _omero(raster: Raster, stack: Stack) -> dict[str, Any] | None:
    """Name and colour the channels, where more is known of them than their number."""
    names = stack.channel_names
    if raster.rgb and raster.bands == len(RGB) + bool(raster.alpha) and stack.counts.c == 1:
        channels = list(zip(("Red", "Green", "Blue", "Alpha"), (*RGB, "FFFFFF"), strict=True))
        channels = channels[: raster.bands]
    elif names and raster.bands == 1:
        channels = list(zip(names, itertools.cycle(_COLOURS if names[1:] else ["FFFFFF"])))
    else:
        return None
    limits = np.iinfo(raster.dtype) if raster.dtype.kind != "f" else None
    low, high = (int(limits.min), int(limits.max)) if limits else (0, 1)
    window = {"min": low, "max": high, "start": low, "end": high}
    return {
        "channels": [
            {"label": name, "color": colour, "window": window, "active": name != "Alpha"}
            for name, colour in channels
        ],
        "rdefs": {"model": "color"},
    }
