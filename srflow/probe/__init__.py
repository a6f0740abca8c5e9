"""Judge a whole image by its header and a bounded number of its rows.

It takes the first rows that are not blank, since a streamed file delivers those first. Arrays are
judged by the same rows, so that they get the same result.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.common.raster import Pixels, Raster
from srflow.probe import compression
from srflow.probe.caching import cached
from srflow.probe.decision import judge_edges
from srflow.probe.network import FEWEST_WINDOWS
from srflow.probe.plane import PlaneProbe
from srflow.stages.measures import Noise

_MOST_PIXELS = 8 << 20
_MOST_BYTES = 32 << 20
_FEWEST_ROWS = 32
_LATER_STRIPS = 15  # They are searched for a subject if the first rows are blank.
_JOINED_STRIPS = 4  # This many of them are then judged together.
_ALIGNMENT = 16  # Strips start on JPEG's grid.

#: A coarse JPEG that shows no lattice is given this coarseness, since the guess may be wrong.
_GUESSED_COARSENESS = 0.4
_ALIASED_CHROMA = 0.6  # A sensor's noise has about as much in the chroma as in the luma.

#: Between these magnitudes, float32 has room to spare for features and their squares.
_SAFE_MAGNITUDES = 2.0**-20, 2.0**30


def probed_rows(raster: Raster) -> list[slice]:
    """Return the strips that the probe may read, in order: more than the first if that is blank."""
    height, width, _ = raster.shape
    budget = min(_MOST_PIXELS, _MOST_BYTES // raster.pixel_bytes)
    first = min(height, max(budget // width, _FEWEST_ROWS))
    rows, rest = max(first // _JOINED_STRIPS // _FEWEST_ROWS, 1) * _FEWEST_ROWS, height - first
    count = min(math.ceil(rest / rows), _LATER_STRIPS)
    tops = ((first + rest * i // count) // _ALIGNMENT * _ALIGNMENT for i in range(count))
    return [slice(0, first), *(slice(top, min(top + rows, height)) for top in tops)]


class Probe:
    """Answers questions about an image. It reads pixels only if a question needs them."""

    def __init__(self, raster: Raster, pixels: Pixels) -> None:
        self.raster, self._pixels = raster, pixels

    @np.errstate(all="ignore")  # Holes are NaN.
    def source_kind(self, *, noisy: bool = False) -> str:
        """Return the one of `SOURCE_KINDS` that the image seems to be, `noisy` or not."""
        compressed = compression.kind_of(self._head.plane(0).compression.coarseness)
        kind = "clean" if compressed == "jpeg-low" else self._kind_of_edges
        if noisy:  # Grain and jaggies pass for each other, and `sharp` serves both.
            kind = "sharp" if kind in ("aliased", "hard") else "clean"
        kind = "aliased" if kind == "hard" else kind
        # Fine compression keeps the jaggies, which other regressors would sharpen.
        return kind if kind == "aliased" or not compressed else compressed

    def layers_kind(self, source_kind: str) -> str:
        """Return the layers that suit a kind of source best, once any JPEG has been restored."""
        if source_kind == "aliased" and self._kind_of_edges == "hard":
            return "hard"
        plane = self._head.plane(0)
        if source_kind == "clean" and (plane.is_faint() or plane.is_small_and_blurred()):
            return "sharp"  # Unlike `clean`, these have no linear layer to sharpen the rounding.
        if source_kind == "jpeg-high" and self._kind_of_edges == "sharp":
            return "sharp"
        return "clean" if source_kind in compression.KINDS else source_kind

    def artefacts(self, named: str) -> tuple[Noise, ...]:
        """Describe what compression has left in each plane. `named` is the user's ``source``."""
        found = []
        for number, plane in enumerate(self._head.data_planes()):
            coarseness = plane.compression.coarseness
            if named in compression.KINDS and compression.kind_of(coarseness) != named:
                coarseness = compression.KINDS[named]
            elif number == 0 and not coarseness and self._kind_of_edges == "jpeg-low":
                coarseness = _GUESSED_COARSENESS
            found.append(plane.artefacts(coarseness))
        return tuple(filter(None, found))

    def noise(self, *, certain: bool) -> tuple[Noise, ...]:
        """Describe the noise of each plane that has some. See `measure_noise`."""
        found = (plane.noise(certain=certain) for plane in self._head.data_planes())
        return tuple(each for each in found if each and (certain or not self._is_aliasing(each)))

    def artwork(self) -> list[bool]:
        """Tell for each plane whether even its busiest parts have large areas of one shade."""
        return [plane.is_artwork() for plane in self._head.planes()]

    def is_blank(self) -> bool:
        """Tell whether it shows nothing but an even ground and its noise."""
        return self._head.is_blank()

    def contrasts(self) -> list[float]:
        """Return the contrast of each plane."""
        return [plane.contrast() for plane in self._head.planes()]

    def gain(self, value_range: tuple[float, float] | None, *, exact: bool) -> float:
        """Return the factor that brings the values into the range that the models work in.

        Parameters
        ----------
        value_range : (float, float), optional
        exact : bool
            Whether white must become 1. Otherwise, only extreme magnitudes are moved, and by a
            power of two, which changes no digit.
        """
        dtype = self.raster.dtype
        if exact:
            limits = (0, 1) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            black, white = value_range or limits
            return 1 / (white - black)
        if dtype.itemsize <= 2:
            return 1.0
        values = np.abs(self._sample(), dtype=np.float64)
        values = values[np.isfinite(values) & (values > 0)]
        typical = float(np.quantile(values, 0.5, method="lower")) if values.size else 1.0
        if _SAFE_MAGNITUDES[0] < typical < _SAFE_MAGNITUDES[1]:
            return 1.0
        return math.ldexp(1, max(-1000, min(-math.frexp(typical)[1], 1000)))

    def alpha_is_plausible(self) -> bool:
        """Tell whether the last band can be coverage: in floats, that lies between 0 and 1."""
        if self.raster.dtype.kind != "f":
            return True
        alpha = self._sample()[..., -1]
        return not ((alpha < 0) | (alpha > 1)).any()

    @cached
    def _head(self) -> "_Rows":
        """The first rows or, if they are blank, the first later ones that are not."""
        first, *later = probed_rows(self.raster)
        head = _Rows(self.raster, self._read(first))
        if later and head.is_blank():
            for number, rows in enumerate(later, 1):
                del head  # A wide image's strip takes hundreds of megabytes.
                head = _Rows(self.raster, self._read(rows))
                if head.is_blank():
                    continue
                if head.pixels.nbytes > _MOST_BYTES:  # It is so wide that one strip is enough.
                    break
                below = map(self._read, later[number:][: _JOINED_STRIPS - 1])  # More subject.
                return _Rows(self.raster, np.concatenate([head.pixels, *below]))
        return head

    @cached
    def _kind_of_edges(self) -> str:
        edges = self._head.plane(0).edges()
        if len(edges.windows) < FEWEST_WINDOWS and self.raster.planes > 1:
            edges = self._head.plane(self.raster.bands - 1).edges()  # A logo may be all alpha.
        return judge_edges(edges)

    def _is_aliasing(self, noise: Noise) -> bool:
        """Tell whether it is aliased texture, which is white too, but has little colour."""
        return noise.rgb and noise.chroma < _ALIASED_CHROMA and self._kind_of_edges == "aliased"

    def _read(self, rows: slice) -> NDArray[Any]:
        return np.asarray(self._pixels[rows, 0 : self.raster.width])

    def _sample(self) -> NDArray[Any]:
        """Return up to 128 x 128 pixels, spread over the head, without the no-data markers."""
        rows, columns, _ = self._head.pixels.shape
        sample = self._head.pixels[:: math.ceil(rows / 128), :: math.ceil(columns / 128)]
        nodata = self.raster.nodata
        return sample if nodata is None else np.where(sample == nodata, 0, sample)


class _Rows:
    """Some rows of an image, and a probe for each plane that has been asked about."""

    def __init__(self, raster: Raster, pixels: NDArray[Any]) -> None:
        self._raster, self.pixels = raster, pixels
        self._first_bands = [0, *range(3 if raster.rgb else 1, raster.bands)]
        self._probes: dict[int, PlaneProbe] = {}

    def plane(self, band: int) -> PlaneProbe:
        """Return the probe of the plane that starts with this band."""
        if band not in self._probes:
            with np.errstate(all="ignore"):
                self._probes[band] = PlaneProbe(self._raster, self.pixels, band)
        return self._probes[band]

    def planes(self) -> Iterator[PlaneProbe]:
        return map(self.plane, self._first_bands)

    def data_planes(self) -> Iterator[PlaneProbe]:
        """Yield all but alpha."""
        return map(self.plane, self._first_bands[: -1 if self._raster.alpha else None])

    def is_blank(self) -> bool:
        return all(plane.is_blank() for plane in self.planes())
