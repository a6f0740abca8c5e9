"""Take an image's many bands a few at a time, so that a tile's fields stay small."""

import dataclasses
from typing import NamedTuple

from srflow.common.raster import Raster
from srflow.stages.measures import Measures, Noise

#: An image with up to this many bands is not divided.
_MOST_TOGETHER = 8
_GROUP_SIZE = 4


class BandGroup(NamedTuple):
    """Bands that pass through the pipeline as one image, and the measures in their numbering."""

    bands: list[int]
    measures: Measures


def all_bands(raster: Raster, measures: Measures) -> list[BandGroup]:
    """Return one group that has every band."""
    return [BandGroup(list(range(raster.bands)), measures)]


def band_groups(raster: Raster, measures: Measures) -> list[BandGroup]:
    """Divide the bands. Each group gets the colours and alpha too, so one pipeline serves all."""
    if raster.bands <= _MOST_TOGETHER:
        return all_bands(raster, measures)
    colours = [0, 1, 2] if raster.rgb else []
    alpha = [raster.bands - 1] if raster.alpha else []
    others = range(len(colours), raster.bands - len(alpha))
    groups = []
    for first in range(0, len(others), _GROUP_SIZE):
        bands = [*colours, *others[first : first + _GROUP_SIZE], *alpha]
        for damage in (measures.jpeg, measures.noise):
            if damage and not any(each.band in bands for each in damage):
                bands = sorted([*bands, damage[0].band])  # A restorer needs something to work on.
        groups.append(BandGroup(bands, _renumbered(measures, bands, raster.bands)))
    return groups


def _renumbered(measures: Measures, bands: list[int], count: int) -> Measures:
    def among(damage: tuple[Noise, ...]) -> tuple[Noise, ...]:
        own = (each for each in damage if each.band in bands)
        return tuple(dataclasses.replace(each, band=bands.index(each.band)) for each in own)

    contrasts, artwork = measures.contrasts, measures.artwork
    if len(contrasts) > 1:
        merged = count - len(contrasts)  # Red, green and blue may be one plane of ``luma``.
        planes = [band - merged for band in bands[merged:]]
        contrasts = tuple(contrasts[plane] for plane in planes)
        artwork = tuple(place for place, plane in enumerate(planes) if plane in artwork)
    return Measures(contrasts, artwork, among(measures.jpeg), among(measures.noise))
