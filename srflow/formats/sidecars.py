"""The small files beside a map: its world file, its ``.prj`` and GDAL's ``.aux.xml``."""

import os
import re
from dataclasses import replace
from pathlib import Path

from srflow.errors import ImageError
from srflow.formats.geo import Georeference, World

_PROJECTION, _AUXILIARY = ".prj", ".aux.xml"
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_PLACING_ELEMENT = re.compile(r"<(SRS|GeoTransform)\b.*?</\1>", re.DOTALL)


def world_suffix(image_suffix: str) -> str:
    """Give the usual suffix of a world file: ``.pgw`` for ``.png``."""
    return f"{image_suffix[:2]}{image_suffix[-1:]}w".lower()


def sidecars(image: Path) -> list[Path]:
    """List the sidecars that an image has."""
    return [path for path in _find(image) if path]


def read_sidecars(image: Path, known: Georeference | None) -> Georeference | None:
    """Add what the sidecars say to what the image itself does."""
    world, projection, auxiliary = _find(image)
    elements = _PLACING_ELEMENT.finditer(_read_text(auxiliary) if auxiliary else "")
    placing = "".join(f"  {element[0]}\n" for element in elements)
    if not (world or placing):
        return known
    return replace(
        known or Georeference(),
        world=_read_world(world) if world else (),
        projection=projection.read_bytes() if projection else None,
        auxiliary=placing or None,
    )


def write_sidecars(path: Path, suffix: str, place: Georeference, *, tags_kept: bool) -> None:
    """Write the companions of a temporary file. Tags that it could not keep become a world file."""
    if world := place.world if tags_kept else place.world_of_tags() or place.world:
        lines = "".join(f"{float(number)}\n" for number in world)
        Path(f"{path}{world_suffix(suffix)}").write_text(lines, encoding="ascii")
    if place.projection:
        Path(f"{path}{_PROJECTION}").write_bytes(place.projection)
    if place.auxiliary:
        xml = f"<PAMDataset>\n{place.auxiliary}</PAMDataset>\n"
        Path(f"{path}{suffix}{_AUXILIARY}").write_text(xml, encoding="utf-8")


def _find(image: Path) -> tuple[Path | None, Path | None, Path | None]:
    stem = image.with_suffix("")

    def first(*suffixes: str) -> Path | None:
        names = (
            f"{stem}{case}" for each in suffixes for case in (each, each.lower(), each.upper())
        )
        # Unlike Path.is_file, this takes a name that is too long for a missing file.
        return next(map(Path, filter(os.path.isfile, dict.fromkeys(names))), None)

    suffix = image.suffix or "."
    world = first(world_suffix(suffix), f"{suffix}w", ".wld")
    return world, world and first(_PROJECTION), first(f"{image.suffix}{_AUXILIARY}")


def _read_text(path: Path) -> str:
    data = path.read_bytes()
    is_utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")


def _read_world(path: Path) -> World:
    words = _read_text(path).replace(",", ".").split()  # Some locales write a decimal comma.
    numbers = [float(word) for word in words if _NUMBER.fullmatch(word)]
    if len(numbers) < 6:
        raise ImageError(f"its world file {path.name} does not hold six numbers")
    return tuple(numbers[:6])
