"""What the probe finds in one plane: a single band, or red, green and blue together."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.common.raster import Quantisation, Raster
from srflow.probe.blocks import ACTIVITY, Blocks, spread_blocks
from srflow.probe.caching import cached
from srflow.probe.chroma import Storage, chroma_storage
from srflow.probe.compression import (
    Compression,
    grade_of,
    jpeg_levels,
    measure_compression,
    standard_tables,
)
from srflow.probe.edges import Edges, find_edges
from srflow.probe.noise import faint_noise, measure_noise
from srflow.probe.reader import PlaneReader
from srflow.probe.sample import busiest_tiles, flat_share, level_step, value_range
from srflow.stages.measures import Noise

#: An area is blank if its range is under this many times its typical step from pixel to pixel.
_BLANK_RANGE = 8
_FLAT_SHARE = 0.25  # Of the pixels in artwork, at least.

#: The range of a photograph that is full of detail, over its root mean square activity.
_RANGE_PER_ACTIVITY = 18
_CONTRAST_PER_NOISE = 80

#: In levels: the activity of a faint image, and a contrast at which its rounding is skipped.
_FAINT_ACTIVITY, _FAINT_CONTRAST = 1.0, 160

#: Of a small, blurred image: the most pixels, the most activity in levels, and the least range
#: over activity.
_SMALL, _BLURRED_ACTIVITY, _BLURRED_RANGE = 96 * 96, 2.2, 45

_COLOURFUL = 6  # In a photograph, no colour varies this many times as much as the luma.
_COLOUR_GRID = 24  # The pixels a side among which that is tested.


class PlaneProbe:
    """Looks at one of the planes that `Raster.planes` counts.

    Parameters
    ----------
    raster : Raster
    pixels : (rows, columns, bands) ndarray
        Some of the raster's rows.
    band : int
        The plane's first band.
    """

    def __init__(self, raster: Raster, pixels: NDArray[Any], band: int) -> None:
        self._raster, self._pixels, self._band = raster, pixels, band
        self._reader = PlaneReader(raster, pixels, band)
        self._tiles = busiest_tiles(self._reader)
        self._range = value_range(self._tiles.luma)

    def edges(self) -> Edges:
        """Return the edges of the luma, or of one colour if the luma hardly shows them."""
        if self._reader.rgb and (band := self._dominant_colour()) is not None:
            separate = dataclasses.replace(self._raster, rgb=False)
            return find_edges(busiest_tiles(PlaneReader(separate, self._pixels, band)).luma)
        return find_edges(self._tiles.luma)

    def is_blank(self) -> bool:
        """Tell whether it shows nothing but an even ground and its noise."""
        rows = self._tiles.luma[:, ::4]
        steps = np.abs(rows[..., 1:] - rows[..., :-1])
        steps = steps[~np.isnan(steps)]
        return not (steps.size and self._range > _BLANK_RANGE * steps.mean())

    def is_artwork(self) -> bool:
        """Tell whether many pixels equal the one to their right and the one below."""
        return flat_share(self._tiles.luma) > _FLAT_SHARE

    def is_faint(self) -> bool:
        """Tell whether its detail is mostly the rounding of a smooth picture to whole levels."""
        if not self._blocks:
            return False
        # Two shades are one step apart too, but they are artwork.
        return 2 * self._step < self._range and self._activity < _FAINT_ACTIVITY * self._step

    def is_small_and_blurred(self) -> bool:
        """Tell whether it has so little detail that sharpening may only magnify its rounding."""
        if not self._blocks or self._tiles.luma.size > _SMALL:
            return False
        is_smooth = self._activity < _BLURRED_ACTIVITY * self._step < self._range
        return is_smooth and self._range > _BLURRED_RANGE * self._activity

    def contrast(self) -> float:
        """Return the value against which a patch counts as flat, or 0 if there is no evidence.

        It is the range, or less in a smooth image, whose faint detail matters more. It falls in
        steps of half an octave, so that like images get the same.
        """
        if self.is_faint():
            return _FAINT_CONTRAST * self._step
        if not self._blocks:
            return self._range if math.isfinite(self._range) else 0.0
        # However much of the image is an empty ground, its faint noise is worth no regressor.
        above_noise = _CONTRAST_PER_NOISE * faint_noise(self._blocks)
        share = max(_RANGE_PER_ACTIVITY * self._activity, above_noise) / self._range
        return float(self._range * 2 ** (round(2 * math.log2(min(max(share, 1e-3), 1))) / 2))

    @cached
    def compression(self) -> Compression:
        """The coarsest JPEG that it went through."""
        return measure_compression(self._tiles.luma, self._step, self._raster.quantisation)

    def artefacts(self, coarseness: float) -> Noise | None:
        """Describe the artefacts of a JPEG of that coarseness. At 0, only halved chroma counts."""
        step = 1.0 if self._raster.quantisation else self._step
        if not (math.isfinite(step) and self._range > 0):
            return None
        storage = chroma_storage(self._tiles, step) if self._reader.rgb else "none"
        if not coarseness and storage != "halved":
            return None
        bands, grade = self._tiles.bands, grade_of(coarseness)
        luma, chroma = jpeg_levels(coarseness, halved=storage != "full")
        return Noise(
            self._band,
            self._reader.rgb,
            level=luma * step,
            chroma=0.0 if storage == "none" else chroma / luma,
            offset=float(np.fmin.reduce(self._tiles.luma, axis=None)),
            quantisation=self._quantisation(storage, step),
            grade=grade,
            contrast=self.contrast() if grade == "jpeg-fine" else 0.0,
            extremes=(
                float(np.fmin.reduce(bands, axis=None)),
                float(np.fmax.reduce(bands, axis=None)),
            ),
        )

    def noise(self, *, certain: bool) -> Noise | None:
        """Return the noise. See `measure_noise`."""
        return measure_noise(self._blocks, self._band, certain=certain) if self._blocks else None

    @cached
    def _step(self) -> float:
        return level_step(self._tiles.bands, 0.0 if self._raster.dtype.kind == "f" else 1.0)

    @cached
    def _blocks(self) -> Blocks | None:
        return spread_blocks(self._reader, self._range) if 0 < self._range < math.inf else None

    @cached
    def _activity(self) -> float:
        """The root mean square activity, in the image's own units."""
        assert self._blocks
        activities = self._blocks.spectra.powers[ACTIVITY]
        return math.sqrt(activities.sum() / len(activities)) * self._range

    def _quantisation(self, storage: Storage, step: float) -> Quantisation | None:
        """Return the tables of `compression`, if it was a JPEG on the image's own grid."""
        tables = self._raster.quantisation
        if quality := self.compression.quality:
            subsampling = (1, 1) if storage in ("full", "none") else (2, 2)
            tables = Quantisation(*standard_tables(quality), subsampling, step)
        if not (self.compression.coarseness and isinstance(tables, Quantisation)):
            return None
        return Quantisation(tables.luma, unit=step) if storage == "none" else tables

    def _dominant_colour(self) -> int | None:
        """Return the one of red, green and blue that varies far more than the luma, if any does."""
        steps = (side // _COLOUR_GRID + 1 for side in self._pixels.shape[:2])
        bands, luma = self._reader.read_grid(*steps)
        values = np.concatenate([bands, luma[None]]).reshape(4, -1)
        *colours, of_luma = (np.fmax.reduce(values, 1) - np.fmin.reduce(values, 1)).tolist()
        return colours.index(max(colours)) if max(colours) > _COLOURFUL * of_luma else None
