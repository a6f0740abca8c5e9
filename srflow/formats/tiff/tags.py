"""Translate between TIFF tags and `Metadata`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile
from tifffile import TiffPage

from srflow.errors import ImageError
from srflow.formats import exif, geo
from srflow.formats.descriptions import is_imagej, is_ome
from srflow.formats.metadata import Metadata, Resolution
from srflow.formats.page import OutputPage
from srflow.formats.tiff.directories import Tag, with_exif_of

_XMP, _IPTC, _NODATA = 700, 33723, 42113
_IMAGEJ_KEPT = ("Info", "Labels", "Ranges", "LUTs", "Properties")
_MICRONS_PER_CM = 10_000


def read_metadata(page: TiffPage) -> Metadata:
    """Collect the metadata of a page."""
    orientation = page.tags.valueof(exif.ORIENTATION, 1)
    metadata = Metadata(
        extra_samples=page.extrasamples,
        icc=page.iccprofile,
        xmp=_raw(page, _XMP),
        iptc=_raw(page, _IPTC),
        orientation=int(orientation) if orientation in range(1, 9) else 1,
        resolution=_read_resolution(page),
        georeference=read_georeference(page),
        description=page.description or None,
    )
    metadata = with_exif_of(page, metadata)
    if page.is_svs:  # Its description would have other programs look for Aperio's layout.
        microns = re.search(r"\bMPP = ([\d.]+)", page.description)
        density = _MICRONS_PER_CM / float(microns[1]) if microns else 0
        return replace(
            metadata, description=None, resolution=Resolution.from_tags(density, density, 3)
        )
    if page.is_imagej and page.index == 0:
        return _with_imagej(metadata, page.parent.imagej_metadata or {})
    if is_ome(page.description):
        return replace(metadata, description=_self_contained_ome(page.description))
    return metadata


def read_nodata(page: TiffPage) -> float | None:
    """Read GDAL's marker of holes."""
    with suppress(ValueError):
        return float(page.tags.valueof(_NODATA, "").replace(",", "."))
    return None


def extra_tags(page: OutputPage) -> Iterator[Tag]:
    """Yield the tags for which tifffile has no argument."""
    metadata = page.metadata
    if metadata.orientation != 1:
        yield exif.ORIENTATION, "H", 1, metadata.orientation, False
    for code, block in ((_XMP, metadata.xmp), (_IPTC, metadata.iptc)):
        if block:
            yield code, "B", len(block), block, False
    if page.raster.nodata is not None:
        yield _NODATA, "s", 0, f"{page.raster.nodata:.17g}", False
    for code, value in metadata.georeference.tags.items() if metadata.georeference else ():
        data = value.encode() if isinstance(value, str) else value
        yield code, geo.TAG_TYPES[code], len(data), data, False
    if metadata.imagej:
        yield from tifffile.imagej_metadata_tag(metadata.imagej, "<")


def read_georeference(page: TiffPage) -> geo.Georeference | None:
    """Read the GeoTIFF tags."""
    values = {code: page.tags[code].value for code in geo.TAG_TYPES if code in page.tags}
    # tifffile gives a list of one number as that number, and a long list as an array.
    tags = {
        code: value if geo.TAG_TYPES[code] == "s" else tuple(np.ravel(value).tolist())
        for code, value in values.items()
    }
    return geo.Georeference(tags) if tags else None


def _raw(page: TiffPage, code: int) -> bytes | None:
    """Read a tag's bytes, whichever type its writer gave it."""
    if code not in page.tags:
        return None
    page.parent.filehandle.seek(page.tags[code].valueoffset)
    return page.parent.filehandle.read(page.tags[code].valuebytecount)


def _read_resolution(page: TiffPage) -> Resolution | None:
    fractions = [page.tags.valueof(code, (0, 1)) for code in (exif.X_RESOLUTION, exif.Y_RESOLUTION)]
    x, y = (each[0] / each[1] if isinstance(each, tuple) and each[1] else 0 for each in fractions)
    is_calibrated = is_imagej(page.parent.pages.first.description)
    if x == y == 1 and page.resolutionunit == 1 and not is_calibrated:
        return None  # This is how writers say that they do not know.
    return Resolution.from_tags(x, y, page.resolutionunit)


def _with_imagej(metadata: Metadata, settings: dict[str, Any]) -> Metadata:
    kept = {key: settings[key] for key in _IMAGEJ_KEPT if key in settings}
    has_drawings = "ROI" in settings or "Overlays" in settings
    warnings = ("its ImageJ selections and overlays are not carried over",) if has_drawings else ()
    return replace(metadata, imagej=kept, warnings=metadata.warnings + warnings)


def _self_contained_ome(xml: str) -> str:
    """Drop the references by which OME-XML names its own file, since the output is another."""
    references = re.compile(r"<(?:\w+:)?UUID\b[^>]*>([^<]*)</(?:\w+:)?UUID>")
    if len(set(references.findall(xml))) > 1 or "BinaryOnly" in xml:
        raise ImageError("it is one part of an OME-TIFF in several files; save that as one file")
    return re.sub(r"""\sUUID=["'][^"']*["']""", "", references.sub("", xml), count=1)
