"""The filter bank: ``features[y, x] = sum over taps t of source[(y, x) + t] * weights[t]``."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import lean_kernel
from srflow.kernels.simd import LANES

# Far above any image's own steps. It keeps the squared features of a wild outlier finite.
_MAX_GRADIENT = np.float32(1e15)

#: The most patches that `correlate` takes at a time.
MOST_PATCHES = 8

#: The number of features of `correlate_rows`, which is that of a linear layer at x2.
FEW_FEATURES = 4


@lean_kernel
def differentiate(luma: NDArray[Any], gradients: NDArray[Any]) -> None:
    """Subtract each inner pixel from its right and from its lower neighbour.

    Parameters
    ----------
    luma : (planes, rows + 2, columns + 2) float, with contiguous rows
    gradients : (2, planes, rows, columns) float32
    """
    _, planes, rows, columns = gradients.shape
    for plane in range(planes):
        for y in range(rows):
            middle = simd.flat_view(luma, (plane, y + 1, 1), columns)
            for axis in range(2):
                neighbour = simd.flat_view(luma, (plane, y + 1 + axis, 2 - axis), columns)
                target = simd.flat_view(gradients, (axis, plane, y), columns)
                for x in range(columns):
                    target[x] = min(
                        max(np.float32(neighbour[x] - middle[x]), -_MAX_GRADIENT), _MAX_GRADIENT
                    )


class Source(NamedTuple):
    """A field, and the filters on it.

    Attributes
    ----------
    field : 1-D float32
        Starts at the field's first element.
    places : (n,) int32
        From `PatchList.places`.
    taps : (t,) int64
        Each tap's distance in elements from the first one of its window.
    weights : (chunks, t, width) float32
    """

    field: NDArray[np.float32]
    places: NDArray[np.int32]
    taps: NDArray[np.int64]
    weights: NDArray[np.float32]


@functools.cache
def correlate(width: int) -> Callable[[Source, Source, NDArray[np.float32]], None]:
    """Return the kernel that computes `width` features at a time: 1, 2 or 3 registers.

    It sums over two sources, of which the second may have no taps. The features are C-contiguous
    ``(n, d)``, and room for `MOST_PATCHES` more rows and a register must follow them.
    """
    together = min(MOST_PATCHES, 12 * LANES // width)  # Fills the registers with sums.

    @lean_kernel
    def correlate(first: Source, second: Source, features: NDArray[np.float32]) -> None:
        count, depth = features.shape
        members = simd.clamped_offsets(0, together, 1, together)
        for patch in range(0, count, together):
            # Backwards, so that what a patch's last chunk spills into the next is overwritten.
            for chunk in range(len(first.weights) - 1, -1, -1):
                total = simd.zeros(features, together, width)
                for field, places, taps, weights in (first, second):
                    windows, matrix = simd.lookup(places, members, patch), chunk * len(taps) * width
                    for tap in range(len(taps)):
                        values = simd.splat(field, windows, taps[tap], width, 1)
                        weight = simd.load(weights, matrix, tap * width, width)
                        total = simd.multiply_add(values, weight, total)
                rows = simd.scaled(members, depth)
                simd.store(features, rows, patch * depth + chunk * width, total)

    return correlate


@lean_kernel
def correlate_rows(
    field: NDArray[np.float32],
    taps: NDArray[np.int64],
    weights: NDArray[np.float32],
    features: NDArray[np.float32],
) -> None:
    """Do as `correlate` at every pixel, for features too few to fill a register. Pixels fill it.

    Parameters
    ----------
    field : (planes, rows + halo, columns + halo) float32, with contiguous rows
    taps : (t,) int64
        As in `Source`.
    weights : (t, FEW_FEATURES) float32, C-contiguous
    features : (planes, rows, columns, FEW_FEATURES) float32, C-contiguous
        There are at least `LANES` columns.
    """
    planes, rows, columns, _ = features.shape
    filters = simd.clamped_offsets(0, FEW_FEATURES, 1, FEW_FEATURES)
    for plane in range(planes):
        for y in range(rows):
            source = simd.flat_view(field, (plane, y), 0)
            target = simd.flat_view(features, (plane, y), 0)
            for start in range(0, columns, 2 * LANES):  # Two registers share each weight's load.
                x, u = min(start, columns - LANES), min(start + LANES, columns - LANES)
                left = right = simd.zeros(features, FEW_FEATURES, LANES)
                for tap in range(len(taps)):
                    weight = simd.splat(weights, filters, tap * FEW_FEATURES, LANES, 1)
                    left = simd.multiply_add(simd.load(source, x, taps[tap], LANES), weight, left)
                    right = simd.multiply_add(simd.load(source, u, taps[tap], LANES), weight, right)
                simd.store(target, 0, x * FEW_FEATURES, simd.interleave(left))
                simd.store(target, 0, u * FEW_FEATURES, simd.interleave(right))
