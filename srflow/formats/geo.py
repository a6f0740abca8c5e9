"""Where a map lies, and how to say the same with smaller pixels."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

PIXEL_SCALE, TIE_POINTS, TRANSFORMATION = 33550, 33922, 34264
KEYS, KEY_NUMBERS, KEY_TEXTS = 34735, 34736, 34737
GDAL_METADATA, RATIONAL_POLYNOMIAL = 42112, 50844

#: The tags that are carried over, with their types in the notation of `struct`.
TAG_TYPES = {
    **dict.fromkeys((PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, RATIONAL_POLYNOMIAL), "d"),
    KEYS: "H",
    KEY_NUMBERS: "d",
    KEY_TEXTS: "s",
    GDAL_METADATA: "s",
}

_RASTER_TYPE_KEY, _PIXEL_IS_POINT = 1025, 2
_STATISTICS = re.compile(r'\s*<Item name="STATISTICS_[^>]*>[^<]*</Item>')

#: A world file's lines: x and y per column, x and y per row, and the first pixel's centre.
World = tuple[float, ...]


@dataclass(frozen=True)
class Georeference:
    """What places a map on the ground.

    Attributes
    ----------
    tags : dict
        The values of its GeoTIFF tags, by code.
    world : tuple of float
        The six numbers of its world file, or none.
    projection : bytes, optional
        Its ``.prj`` file.
    auxiliary : str, optional
        The coordinate system and transform from GDAL's ``.aux.xml`` file.
    """

    tags: dict[int, Any] = field(default_factory=dict)
    world: World = ()
    projection: bytes | None = None
    auxiliary: str | None = None

    def scaled(self, across: float, down: float) -> Self:
        """Cover the same ground with `across` times the columns and `down` times the rows."""
        tags = dict(self.tags)
        origin = self._origin()
        if PIXEL_SCALE in tags:
            x, y, *z = tags[PIXEL_SCALE]
            tags[PIXEL_SCALE] = (x / across, y / down, *z)
        if TIE_POINTS in tags:
            points = list(tags[TIE_POINTS])
            if PIXEL_SCALE in tags and len(points) == 6:  # Readers expect it to stay at 0, 0.
                x, y = _scale_world(self.world_of_tags(), across, down, 0.5, origin)[4:]
                points = [0, 0, points[2], x, y, points[5]]
            else:
                points[0::6] = [(column + origin) * across - origin for column in points[0::6]]
                points[1::6] = [(row + origin) * down - origin for row in points[1::6]]
            tags[TIE_POINTS] = tuple(points)
        if TRANSFORMATION in tags:
            matrix = list(tags[TRANSFORMATION])
            world = _scale_world(_world_of_matrix(matrix), across, down, origin, origin)
            matrix[0], matrix[4], matrix[1], matrix[5], matrix[3], matrix[7] = world
            tags[TRANSFORMATION] = tuple(matrix)
        if RATIONAL_POLYNOMIAL in tags:
            terms = list(tags[RATIONAL_POLYNOMIAL])
            terms[2], terms[3] = (terms[2] + 0.5) * down - 0.5, (terms[3] + 0.5) * across - 0.5
            terms[7], terms[8] = terms[7] * down, terms[8] * across
            tags[RATIONAL_POLYNOMIAL] = tuple(terms)
        if GDAL_METADATA in tags:
            tags[GDAL_METADATA] = _STATISTICS.sub("", tags[GDAL_METADATA])
        world = _scale_world(self.world, across, down, 0.5, 0.5) if self.world else ()
        auxiliary = self.auxiliary and _scale_auxiliary(self.auxiliary, across, down)
        return replace(self, tags=tags, world=world, auxiliary=auxiliary)

    def world_of_tags(self) -> World:
        """Express the tags as a world file, which is empty if they are not affine."""
        if PIXEL_SCALE in self.tags and len(self.tags.get(TIE_POINTS, ())) == 6:
            width, height, *_ = self.tags[PIXEL_SCALE]
            column, row, _, x, y, _ = self.tags[TIE_POINTS]
            world: World = (width, 0, 0, -height, x - column * width, y + row * height)
        elif TRANSFORMATION in self.tags:
            world = _world_of_matrix(self.tags[TRANSFORMATION])
        else:
            return ()
        return _scale_world(world, 1, 1, self._origin(), 0.5)

    def _origin(self) -> float:
        """Tell how far into the first pixel the tags' position 0 lies."""
        keys = self.tags.get(KEYS, ())
        values = dict(zip(keys[4::4], keys[7::4], strict=False))
        return 0.5 if values.get(_RASTER_TYPE_KEY) == _PIXEL_IS_POINT else 0.0


def _scale_auxiliary(xml: str, across: float, down: float) -> str:
    def transform(match: re.Match[str]) -> str:
        x, a, b, y, d, e = map(float, match[0].split(","))
        return f"{x}, {a / across}, {b / down}, {y}, {d / across}, {e / down}"

    return re.sub(r"(?<=<GeoTransform>)[^<]+", transform, xml)


def _world_of_matrix(matrix: list[float]) -> World:
    return matrix[0], matrix[4], matrix[1], matrix[5], matrix[3], matrix[7]


def _scale_world(world: World, across: float, down: float, old: float, new: float) -> World:
    """Scale a transform whose position is `old` pixels from the corner, and move that to `new`."""
    a, d, b, e, x, y = world
    corner_x, corner_y = x - old * (a + b), y - old * (d + e)
    a, d, b, e = a / across, d / across, b / down, e / down
    return a, d, b, e, corner_x + new * (a + b), corner_y + new * (d + e)
