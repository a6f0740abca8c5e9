"""The filter bank: ``features[y, x] = sum over taps t of source[(y, x) + t] * weights[t]``."""

import functools
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import lean_kernel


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
            middle = simd.line(luma, (plane, y + 1, 1), columns)
            for axis in range(2):
                neighbour = simd.line(luma, (plane, y + 1 + axis, 2 - axis), columns)
                target = simd.line(gradients, (axis, plane, y), columns)
                for x in range(columns):
                    target[x] = neighbour[x] - middle[x]


@functools.cache
def correlate(width: int) -> Callable[..., None]:
    """Return the kernel that computes `width` features at a time: 1, 2 or 3 registers.

    It sums over two sources, each a float32 ``(planes, rows, columns, channels)`` array with

    - ``taps``, int64 ``(n,)``: each tap's distance in elements from the window's first one;
    - ``weights``, float32 ``(chunks, n, width)``;

    into ``features``, C-contiguous float32 ``(planes, rows, columns, d)``, which a register's
    worth of spare memory must follow.
    """
    pixels = min(8, 12 * simd.LANES // width)  # Fills the registers with running sums.

    @lean_kernel
    def correlate(
        first: NDArray[Any],
        first_taps: NDArray[Any],
        first_weights: NDArray[Any],
        second: NDArray[Any],
        second_taps: NDArray[Any],
        second_weights: NDArray[Any],
        features: NDArray[Any],
    ) -> None:
        planes, rows, columns, depth = features.shape
        sources = (
            (simd.line(first, 0, 0), first.strides, first_taps, first_weights),
            (simd.line(second, 0, 0), second.strides, second_taps, second_weights),
        )
        for row in range(planes * rows):
            plane, y = row // rows, row % rows
            # Backwards, so that what a pixel's last chunk spills into the next is overwritten.
            for chunk in range(len(first_weights) - 1, -1, -1):
                for x in range(0, columns, pixels):
                    total = simd.zeros(features, pixels, width)
                    for source, strides, taps, weights in sources:
                        corner = (plane * strides[0] + y * strides[1]) // 4
                        windows = simd.steps(x, columns, strides[2] // 4, pixels)
                        for tap in range(len(taps)):
                            values = simd.splat(source, windows, corner + taps[tap], width, 1)
                            weight = simd.load(
                                weights, chunk * len(taps) * width, tap * width, width
                            )
                            total = simd.multiply_add(values, weight, total)
                    targets = simd.steps(x, columns, depth, pixels)
                    simd.store(features, targets, row * columns * depth + chunk * width, total)

    return correlate
