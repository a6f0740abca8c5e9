"""How pages form a stack, and how large it is in the world, from whatever a file says of that."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self
from xml.etree import ElementTree

from srflow.errors import ImageError
from srflow.formats.descriptions import is_imagej, is_ome
from srflow.formats.page import OutputPage

#: OME-XML's symbols and OME-Zarr's names.
UNITS = {
    "Å": "angstrom",
    "pm": "picometer",
    "nm": "nanometer",
    "µm": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
    "km": "kilometer",
    "in": "inch",
    "ns": "nanosecond",
    "µs": "microsecond",
    "ms": "millisecond",
    "s": "second",
    "min": "minute",
    "h": "hour",
    "d": "day",
}
_IMAGEJ_UNITS = {
    **UNITS,
    **dict.fromkeys(("um", "micron", "microns", "\\u00B5m", "μm"), "micrometer"),
    "inch": "inch",
    "meter": "meter",
    "sec": "second",
    "msec": "millisecond",
    "hr": "hour",
}
_MICROMETRE_IN_CM = 1e-4


class Place(NamedTuple):
    """A page's time point, channel and depth. Its bands count as one channel."""

    t: int
    c: int
    z: int


class Span(NamedTuple):
    """An axis in the world. Neither field depends on how finely the axis is sampled.

    Attributes
    ----------
    length : float
    unit : str, optional
        As OME-Zarr names it.
    start : float, optional
        Where the first sample's outer edge lies. By default, its centre is at 0.
    """

    length: float
    unit: str | None = None
    start: float | None = None


@dataclass(frozen=True)
class Stack:
    """The arrangement of a file's pages.

    Attributes
    ----------
    places : sequence of Place
        One for each page.
    spans : dict
        The `Span` of each of the axes ``"tzyx"`` that has one.
    channel_names : sequence of str
    omero : dict, optional
        An OME-Zarr's settings for display.
    """

    places: Sequence[Place]
    spans: dict[str, Span] = field(default_factory=dict)
    channel_names: Sequence[str] = ()
    omero: dict[str, Any] | None = None

    def stripped(self) -> Self:
        """Drop the channels' names, and the settings for display that repeat them."""
        return replace(self, channel_names=(), omero=None)

    @property
    def counts(self) -> Place:
        """The number of places along each axis."""
        return Place(*(max(axis) + 1 for axis in zip(*self.places, strict=True)))


def stack_of(pages: Sequence[OutputPage]) -> Stack:
    """Arrange pages, or raise `ImageError` if they form no single stack."""
    raster, metadata = pages[0].raster, pages[0].metadata
    if any(
        (page.raster.shape, page.raster.dtype) != (raster.shape, raster.dtype) for page in pages
    ):
        raise ImageError("OME-Zarr cannot hold pages of different sizes or types; use TIFF")
    description = metadata.description or ""
    if isinstance(metadata.stack, Stack):
        stack = metadata.stack
    elif is_ome(description):
        stack = _from_ome(description, pages[0])
    elif is_imagej(description):
        stack = _from_imagej(description, pages[0], len(pages))
    else:
        axis = "z" if metadata.delay is None else "t"
        stack = Stack(all_places({axis: len(pages)}), _spans_of_resolution(pages[0]))
    if not len(pages) == len(set(stack.places)) == math.prod(stack.counts):
        raise ImageError("OME-Zarr holds one stack, and these pages are several images; use TIFF")
    return stack


def all_places(counts: dict[str, int]) -> list[Place]:
    """List the places in a stack whose axes are given from the slowest to the fastest."""
    indices = itertools.product(*map(range, counts.values()))
    origin = Place(0, 0, 0)
    return [origin._replace(**dict(zip(counts, index, strict=True))) for index in indices]


def _spans_of_resolution(page: OutputPage) -> dict[str, Span]:
    resolution = page.metadata.resolution
    if not (resolution and resolution.unit):
        return {}
    return _spans_of_density(page, *resolution.per(_MICROMETRE_IN_CM), "micrometer")


def _spans_of_density(page: OutputPage, x: float, y: float, unit: str) -> dict[str, Span]:
    return {"y": Span(page.raster.height / y, unit), "x": Span(page.raster.width / x, unit)}


def _from_ome(xml: str, page: OutputPage) -> Stack:
    try:
        return _from_ome_pixels(next(ElementTree.fromstring(xml).iterfind(".//{*}Pixels")), page)
    except (ElementTree.ParseError, StopIteration, KeyError, ValueError) as error:
        raise ImageError("its OME-XML does not say how the pages form a stack") from error


def _from_ome_pixels(pixels: ElementTree.Element, page: OutputPage) -> Stack:
    sizes = {axis: int(pixels.attrib[f"Size{axis.upper()}"]) for axis in "tczyx"}
    sizes["c"] = max(sizes["c"] // page.raster.bands, 1)
    order = pixels.attrib["DimensionOrder"].lower()[:1:-1]
    places = all_places({axis: sizes[axis] for axis in order})
    listed = sorted(pixels.findall("{*}TiffData"), key=lambda data: int(data.get("IFD", 0)))
    if len(listed) == len(places):
        places = [Place(*(int(data.get(f"First{axis}", 0)) for axis in "TCZ")) for data in listed]

    spans = _spans_of_resolution(page)
    for axis in "tzyx":
        key, unit = ("TimeIncrement", "s") if axis == "t" else (f"PhysicalSize{axis.upper()}", "µm")
        if (step := float(pixels.get(key, 0))) > 0:
            spans[axis] = Span(step * sizes[axis], UNITS.get(pixels.get(f"{key}Unit", unit)))
    names = [channel.get("Name", "") for channel in pixels.iterfind("{*}Channel")]
    return Stack(places, spans, names if all(names) and len(names) == sizes["c"] else ())


def _from_imagej(text: str, page: OutputPage, count: int) -> Stack:
    settings = dict(re.findall(r"(?m)^(\w+)=(.*?)\r?$", text))
    frames, channels = (int(settings.get(key, 1)) for key in ("frames", "channels"))
    channels = 1 if page.raster.bands > 1 and count % channels else channels
    slices = max(count // (frames * channels), 1)
    spans = _spans_of_resolution(page)
    if (unit := _IMAGEJ_UNITS.get(settings.get("unit", ""))) and page.metadata.resolution:
        resolution = page.metadata.resolution
        spans = _spans_of_density(page, resolution.x, resolution.y, unit)
    if spacing := abs(float(settings.get("spacing", 0))):
        spans["z"] = Span(spacing * slices, _IMAGEJ_UNITS.get(settings.get("zunit", ""), unit))
    if interval := abs(float(settings.get("finterval", 0))):
        spans["t"] = Span(interval * frames, _IMAGEJ_UNITS.get(settings.get("tunit", "s")))
    return Stack(all_places({"t": frames, "z": slices, "c": channels}), spans)
