"""What the engine must know about an image, apart from its pixels."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from srflow.errors import UsageError


class Pixels(Protocol):
    """Anything that yields a ``(rows, columns, bands)`` window when sliced by rows and columns."""

    def __getitem__(self, window: tuple[slice, slice], /) -> NDArray[Any]:
        """Read a window. The slices have explicit bounds inside the image."""


@dataclass(frozen=True)
class Quantisation:
    """How a JPEG was quantised, on the image's own grid of 8 x 8 pixels.

    Attributes
    ----------
    luma : tuple of 64 int
        The steps, row by row, in levels of the file.
    chroma : tuple of 64 int
        Those of Cb and Cr. It is empty if there is no colour.
    subsampling : (int, int)
        Of the chroma, down and across, each 1 or 2.
    unit : float
        One level of the file, in the image's units.
    """

    luma: tuple[int, ...]
    chroma: tuple[int, ...] = ()
    subsampling: tuple[int, int] = (1, 1)
    unit: float = 1.0

    @property
    def mean_luma_step(self) -> float:
        """The mean of the luma's steps."""
        return sum(self.luma) / len(self.luma)

    def transposed(self) -> "Quantisation":
        """Return that of the image with its rows and columns swapped."""
        luma, chroma = (
            tuple(step for column in range(8) for step in table[column::8])
            for table in (self.luma, self.chroma)
        )
        return Quantisation(luma, chroma, self.subsampling[::-1], self.unit)

    @staticmethod
    def of_components(
        components: Sequence[tuple[int, int, int]], tables: Mapping[int, Sequence[int]]
    ) -> "Quantisation | None":
        """Describe a JPEG by its header, or return None if that lacks a table.

        Parameters
        ----------
        components : sequence of (int, int, int)
            The sampling factors across and down, and the number of the table, for each component.
        tables : mapping of int to sequence of 64 int
        """
        if not components or any(number not in tables for *_, number in components):
            return None
        (across, down, number), *others = components
        luma = tuple(tables[number])
        if len(others) == 2:
            chroma_across, chroma_down, number = others[0]
            for rows, columns in itertools.product((1, 2), repeat=2):
                if (down, across) == (rows * chroma_down, columns * chroma_across):
                    return Quantisation(luma, tuple(tables[number]), (rows, columns))
        return Quantisation(luma)


@dataclass(frozen=True)
class Raster:
    """The size of an image and the meaning of its bands.

    Attributes
    ----------
    height, width, bands : int
        The shape of the pixels.
    dtype : numpy.dtype
        An integer or float type in native byte order.
    rgb : bool
        Whether the first three bands are red, green and blue. They are then restored and
        mixed together. Every other band is super-resolved by itself.
    alpha : {"straight", "premultiplied"}, optional
        The kind of alpha in the last band, if that is alpha.
    nodata : float, optional
        The value that marks a hole. NaN, infinity and a wide float's extremes always do.
    quantisation : Quantisation or "unknown", optional
        That of the JPEG which the pixels come from, or ``"unknown"`` after another lossy codec.
    pixel_aspect : float
        A pixel's height over its width, if the output's pixels are to be square.
    """

    height: int
    width: int
    bands: int
    dtype: np.dtype[Any]
    rgb: bool = False
    alpha: Literal["straight", "premultiplied"] | None = None
    nodata: float | None = None
    quantisation: Quantisation | Literal["unknown"] | None = None
    pixel_aspect: float = 1

    @property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and bands."""
        return self.height, self.width, self.bands

    @property
    def pixel_bytes(self) -> int:
        """The size of one pixel in memory."""
        return self.bands * self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        """The size of one row in memory."""
        return self.width * self.pixel_bytes

    @property
    def planes(self) -> int:
        """The number of planes that are super-resolved: red, green and blue make one."""
        return self.bands - 2 * self.rgb


def describe_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Raster:
    """Return what an array's shape and type say about it.

    Three or four bands are RGB. With two or four, the last is alpha, unless the type is a signed
    integer. Any other number of bands are independent.

    Raises
    ------
    UsageError
        If the array is no image.
    """
    if len(shape) not in (2, 3) or 0 in shape:
        raise UsageError(
            f"an image has the shape (height, width) or (height, width, bands), not {shape}"
        )
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise UsageError(
            f"an image holds integers or floats, not {dtype}; convert it with astype()"
        )
    height, width, bands = (*shape, 1)[:3]
    has_alpha = bands in (2, 4) and dtype.kind != "i"
    native = dtype.newbyteorder("=")
    return Raster(height, width, bands, native, bands in (3, 4), "straight" if has_alpha else None)


def white(dtype: np.dtype[Any]) -> float:
    """Return the value of white, and of full alpha: an integer type's largest, or 1."""
    return 1.0 if dtype.kind == "f" else int(np.iinfo(dtype).max)
