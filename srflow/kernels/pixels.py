"""Passes over single pixels: luma, adding the detail, and rounding. Rows must be contiguous."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import kernel

#: The largest scale of one pass: `add_detail` moves this many values at a time.
MAX_MODEL_SCALE = 4


@kernel
def mix(image: NDArray[Any], weights: NDArray[Any], luma: NDArray[Any]) -> None:
    """Set ``luma`` ``(rows, columns)`` to the weighted sum of the first three planes of `image`."""
    rows, columns = luma.shape
    plane, row = image.strides[0] // image.itemsize, image.strides[1] // image.itemsize
    red_weight, green_weight, blue_weight = weights[0], weights[1], weights[2]
    for y in range(rows):
        red = simd.line(image, y * row, columns)
        green = simd.line(image, plane + y * row, columns)
        blue = simd.line(image, 2 * plane + y * row, columns)
        target = simd.line(luma, y * columns, columns)
        for x in range(columns):
            target[x] = red_weight * red[x] + green_weight * green[x] + blue_weight * blue[x]


@kernel
def add_detail(
    detail: NDArray[np.float32],
    scale: int,
    shared: int,
    gain: Any,
    top: int,
    left: int,
    unpacked: NDArray[np.float32],
    image: NDArray[Any],
) -> None:
    """Spread each pixel's ``scale * scale`` details over the enlarged image, in place.

    Parameters
    ----------
    detail : (groups, rows, columns, channels) float32
    scale : int
    shared : int
        How many planes of the image take the first group. Each further plane takes the next.
    gain : float
        Multiplies the detail.
    top, left : int
        Where the image starts inside the first pixel of the detail.
    unpacked : (columns * scale + MAX_MODEL_SCALE,) float32
        Scratch space.
    image : (planes, new_rows, new_columns) float
    """
    groups, _, columns, _ = detail.shape
    _, new_rows, new_columns = image.shape
    step = detail.strides[2] // 4
    values = simd.line(unpacked, left, new_columns)
    for group in range(groups):
        for y in range(new_rows):
            row, phase = divmod(y + top, scale)
            corner = (group * detail.strides[0] + row * detail.strides[1]) // 4 + phase * scale
            for x in range(columns - 1):  # Each store overwrites the excess of the one before.
                piece = simd.load(detail, corner, x * step, MAX_MODEL_SCALE)
                simd.store(unpacked, 0, x * scale, piece)
            for i in range(scale):  # A whole piece could reach past the end of the detail.
                unpacked[(columns - 1) * scale + i] = detail[group, row, -1, phase * scale + i]
            for plane in range(group + shared - 1 if group else 0, group + shared):
                start = (plane * image.strides[0] + y * image.strides[1]) // image.itemsize
                target = simd.line(image, start, new_columns)
                for x in range(new_columns):
                    target[x] += gain * values[x]


@functools.cache
def quantise(bands: int) -> Callable[..., None]:
    """Return the kernel that clips, rounds and interleaves `bands` planes.

    It takes the ``(bands, rows, columns)`` float image, the lowest and highest value in the same
    type, and the C-contiguous ``(rows, columns, bands)`` integer target.
    """

    @kernel
    def quantise(image: NDArray[Any], lowest: Any, highest: Any, target: NDArray[Any]) -> None:
        _, rows, columns = image.shape
        plane, row = image.strides[0] // image.itemsize, image.strides[1] // image.itemsize
        for y in range(rows):
            values = simd.line(image, y * row, 0)
            pixels = simd.line(target, y * columns * bands, 0)
            for x in range(columns):
                for band in range(bands):
                    value = values[np.uint64(band * plane + x)]
                    value = value if value > lowest else lowest
                    value = value if value < highest else highest
                    pixels[np.uint64(x * bands + band)] = np.rint(value)

    return quantise
