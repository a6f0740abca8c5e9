"""Read the full-size level of an OME-Zarr image, of version 0.5 or earlier."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from srflow.common.raster import Raster
from srflow.errors import ImageError
from srflow.formats.metadata import Metadata, Resolution
from srflow.formats.page import KEPT_BYTES, Page, decoding
from srflow.formats.parts import Part, media, printable_name
from srflow.formats.stack import Position, Span, Stack, all_positions, fits_ome, to_ome
from srflow.formats.zarr.store import RGB

_VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5")
_KNOWN_ATTRIBUTES = {"ome", "srflow", "multiscales", "omero", "version", "_creator"}
_MOST_PAGES = 1_000_000
#: Chunks that span several pages are decoded once for all of them, if that takes no more than this.
_SLAB_BYTES = 256 << 20
_PER_CM = {"nanometer": 1e7, "micrometer": 1e4, "millimeter": 10, "centimeter": 1}
_AXIS_OF_TYPE = {"time": "t", "channel": "c"}

_Box = dict[str, range]


def read(path: Path, resources: ExitStack) -> list[Page]:
    """Describe a page for each time point, depth and channel, or for each RGB triple."""
    group, ome = _find_image(path)
    multiscale = ome["multiscales"][0]
    if (version := ome.get("version") or multiscale.get("version", "0.4")) not in _VERSIONS:
        raise ImageError(
            f"it is OME-Zarr {printable_name(str(version))}, but srflow reads 0.1 to 0.5"
        )
    array = group[multiscale["datasets"][0]["path"]]
    assert isinstance(array, zarr.Array)
    axes = _axes(multiscale, array.ndim)
    sizes = dict.fromkeys("tcz", 1) | dict(zip(axes, array.shape, strict=True))
    if array.dtype.kind not in "iuf":
        raise ImageError(f"its samples are {array.dtype}, not integers or real numbers")
    meaning: Any = group.attrs.get("srflow") or _guess_meaning(ome, sizes["c"], array.dtype)
    raster = Raster(
        *(sizes["y"], sizes["x"], meaning["bands"], array.dtype.newbyteorder("=")),
        rgb=meaning["rgb"],
        alpha=meaning.get("alpha"),
        nodata=float(nodata) if (nodata := meaning.get("nodata")) else None,
    )
    counts = {"t": sizes["t"], "c": sizes["c"] // raster.bands, "z": sizes["z"]}
    if not 0 < (count := math.prod(counts.values())) <= _MOST_PAGES:
        raise ImageError(f"it has {count:,} planes, but srflow takes from 1 to {_MOST_PAGES:,}")

    names = [channel.get("label") for channel in ome.get("omero", {}).get("channels", ())]
    stack = Stack(
        all_positions(counts),
        _spans(multiscale, axes, sizes),
        names if all(names) and len(names) == counts["c"] else (),
        ome.get("omero"),
    )
    unknown = {*group.attrs, *ome} - _KNOWN_ATTRIBUTES
    metadata = Metadata(
        colour=meaning.get("colour"),
        classes=meaning.get("classes") or "image-label" in ome,
        resolution=_resolution(stack, raster),
        stack=stack,
        has_levels=len(multiscale["datasets"]) > 1,
        parts=(
            *media("label images").only_if("labels" in group),
            *Part("display settings", "OME-Zarr").only_if(
                "omero" in ome and "srflow" not in group.attrs
            ),
            *media("second image").only_if(len(ome["multiscales"]) > 1),
            *(Part(f"attribute '{printable_name(key)}'") for key in sorted(unknown)),
        ),
    )
    # For a TIFF output, this says what its pages and tags alone could not.
    first = replace(
        metadata, description=to_ome([(stack, raster)]) if count > 1 and fits_ome(raster) else None
    )
    chunks = _Chunks(array, list(axes))
    tile, area = chunks.tile, math.prod(chunks.tile)
    return [
        Page(raster, _Plane(chunks, position, raster), metadata if index else first, area, tile)
        for index, position in enumerate(stack.positions)
    ]


class _Chunks:
    """Reads whole chunks and keeps the last ones, since windows overlap and are far lower."""

    def __init__(self, array: "zarr.Array[Any]", axes: list[str]) -> None:
        self._array, self._axes = array, axes
        self._sides = dict(zip(axes, array.chunks, strict=True))
        self._sizes = dict(zip(axes, array.shape, strict=True))
        self._box: _Box = dict.fromkeys(axes, range(0))
        self._kept: NDArray[Any] = np.empty(0)
        self.tile = min(self._sides["y"], self._sizes["y"]), min(self._sides["x"], self._sizes["x"])

    def read(self, box: _Box) -> NDArray[Any]:
        """Return the part that `box` bounds, with the axes in its order."""
        wanted = {axis: box[axis] for axis in self._axes}
        if not all(_contains(self._box[axis], span) for axis, span in wanted.items()):
            self._load(self._rounded(wanted))
        part = self._kept[tuple(_within(wanted[axis], self._box[axis]) for axis in self._axes)]
        return part.transpose([self._axes.index(axis) for axis in box if axis in self._axes])

    def _rounded(self, wanted: _Box) -> _Box:
        rounded = {
            axis: range(span.start // side * side, min(-(-span.stop // side) * side, size))
            for (axis, span), side, size in zip(
                wanted.items(), self._sides.values(), self._sizes.values(), strict=True
            )
        }
        page_by_page = wanted | {axis: rounded[axis] for axis in "yx"}
        slab = rounded | {axis: range(self._sizes[axis]) for axis in "yx"}
        if rounded != page_by_page and self._bytes(slab) <= _SLAB_BYTES:
            return slab
        rows, kept = wanted["y"], KEPT_BYTES // self._bytes(page_by_page | {"y": range(1)})
        return page_by_page | {"y": range(rows.start, min(rounded["y"].stop, rows.stop + kept))}

    def _bytes(self, box: _Box) -> int:
        return int(math.prod(map(len, box.values())) * self._array.dtype.itemsize)

    def _load(self, box: _Box) -> None:
        """Decode a box, apart from the rows that the last one shares with it."""
        old, rows, axis = self._box, box["y"], self._axes.index("y")
        parts = []
        if old | {"y": rows} == box and rows.start in old["y"]:
            parts.append(self._kept.take(range(rows.start - old["y"].start, len(old["y"])), axis))
            rows = range(old["y"].stop, rows.stop)
        self._box, self._kept = dict.fromkeys(self._axes, range(0)), np.empty(0)  # Frees it.
        with decoding():
            index = tuple(slice(span.start, span.stop) for span in (box | {"y": rows}).values())
            parts.append(np.asarray(self._array[index]))
        self._box, self._kept = box, np.concatenate(parts, axis) if parts[1:] else parts[0]


@dataclass(frozen=True)
class _Plane:
    chunks: _Chunks
    position: Position
    raster: Raster

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[Any]:
        (t, c, z), (height, width, bands) = self.position, self.raster.shape
        rows, columns = range(height)[window[0]], range(width)[window[1]]
        box = {"t": range(t, t + 1), "z": range(z, z + 1), "y": rows, "x": columns}
        part = self.chunks.read(box | {"c": range(c * bands, (c + 1) * bands)})
        return np.ascontiguousarray(part.reshape(len(rows), len(columns), bands), self.raster.dtype)


def _contains(outer: range, inner: range) -> bool:
    return outer.start <= inner.start and inner.stop <= outer.stop


def _within(inner: range, outer: range) -> slice:
    return slice(inner.start - outer.start, inner.stop - outer.start)


def _find_image(path: Path) -> tuple[zarr.Group, dict[str, Any]]:
    try:
        group = zarr.open_group(path, mode="r")
    except (ValueError, FileNotFoundError):
        raise ImageError("it is no OME-Zarr image: its top holds no Zarr group") from None
    if "bioformats2raw.layout" in (ome := _ome(group)) and "plate" not in ome:
        series = group["0"]
        assert isinstance(series, zarr.Group)
        group, others = series, [each for name, each in group.groups() if name.isdigit()]
        # A slide comes with pictures of its label and of the whole glass.
        names = [_ome(each)["multiscales"][0].get("name") for each in others]
        if sum(name not in ("label image", "macro image") for name in names) > 1:
            raise ImageError("it holds several images; link one of its subfolders as NAME.zarr")
    if "multiscales" not in (ome := _ome(group)):
        raise ImageError("it is no single OME-Zarr image: its attributes lack 'multiscales'")
    return group, ome


def _ome(group: zarr.Group) -> dict[str, Any]:
    attributes: dict[str, Any] = group.attrs.asdict()
    return dict(attributes.get("ome", attributes))


def _axes(multiscale: dict[str, Any], count: int) -> dict[str, str | None]:
    """Give each axis its letter in ``"tczyx"``, with its unit."""
    listed = multiscale.get("axes", "tczyx"[-count:])
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in listed]
    letters = [_AXIS_OF_TYPE.get(axis.get("type", ""), axis["name"].lower()) for axis in axes]
    if not {"y", "x"} <= set(letters) <= set("tczyx") or len(set(letters)) != count:
        raise ImageError(f"its axes are {', '.join(letters)}, but srflow knows t, c, z, y and x")
    return {letter: axis.get("unit") for letter, axis in zip(letters, axes, strict=True)}


def _guess_meaning(ome: dict[str, Any], channels: int, dtype: np.dtype[Any]) -> dict[str, Any]:
    """Take three 8-bit channels for RGB unless they are shown otherwise, as stains would be."""
    shown = ome.get("omero", {}).get("channels", ())
    colours = tuple(str(channel.get("color")).upper() for channel in shown)
    is_rgb = channels == len(RGB) and dtype == np.uint8 and colours in ((), RGB)
    return {"bands": len(RGB) if is_rgb else 1, "rgb": is_rgb}


def _spans(
    multiscale: dict[str, Any], axes: dict[str, str | None], sizes: dict[str, int]
) -> dict[str, Span]:
    step, centre = np.ones(len(axes)), np.zeros(len(axes))
    for holder in (multiscale["datasets"][0], multiscale):
        for transform in holder.get("coordinateTransformations") or ():
            factor = transform.get("scale", 1)
            step, centre = step * factor, centre * factor + transform.get("translation", 0)
    return {
        axis: Span(float(size * sizes[axis]), unit, float(middle - size / 2))
        for (axis, unit), size, middle in zip(axes.items(), step, centre, strict=True)
        if axis != "c"
    }


def _resolution(stack: Stack, raster: Raster) -> Resolution | None:
    x, y = stack.spans["x"], stack.spans["y"]
    if not (x.unit in _PER_CM and y.unit in _PER_CM and x.length and y.length):
        return None
    across, down = raster.width * _PER_CM[x.unit], raster.height * _PER_CM[y.unit]
    return Resolution.from_tags(across / x.length, down / y.length, 3)
