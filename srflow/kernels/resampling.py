"""Separable resampling: ``target = vertical @ source @ horizontal``, with banded matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import kernel
from srflow.kernels.simd import LANES

_ROWS = 8

#: The rows of `resample`'s outputs are a multiple of this long.
SPAN = 4 * LANES


@kernel
def resample(
    source: NDArray[Any],
    column_starts: NDArray[np.int64],
    column_weights: NDArray[Any],
    row_starts: NDArray[np.int64],
    row_weights: NDArray[Any],
    between: NDArray[Any],
    target: NDArray[Any],
) -> None:
    """Resample each plane along its rows, then along its columns.

    Parameters
    ----------
    source : (planes, rows, columns) float, with contiguous rows
    column_starts : (new_columns / LANES,) int64
        The first source column that each register of the output draws on.
    column_weights : (new_columns / LANES, band, LANES) float
    row_starts : (new_rows,) int64
    row_weights : (new_rows, taps) float
    between : (rows, new_columns) float
        Scratch space.
    target : (planes, new_rows, new_columns) float
    """
    planes, new_rows, new_columns = target.shape
    rows, band, taps = len(between), column_weights.shape[1], row_weights.shape[1]
    for plane in range(planes):
        corner = plane * source.strides[0] // source.itemsize
        for y in range(0, rows, _ROWS):
            lines = simd.steps(y, rows, source.strides[1] // source.itemsize, _ROWS)
            new_lines = simd.steps(y, rows, new_columns, _ROWS)
            for register in range(len(column_starts)):
                first = corner + column_starts[register]
                wide = simd.zeros(source, _ROWS, LANES)
                for x in range(band):
                    weight = simd.load(column_weights, register * band * LANES, x * LANES, LANES)
                    values = simd.splat(source, lines, first + x, LANES, 1)
                    wide = simd.multiply_add(values, weight, wide)
                simd.store(between, new_lines, register * LANES, wide)

        for y in range(new_rows):
            for x in range(0, new_columns, SPAN):
                tall = simd.zeros(source, 1, SPAN)
                for tap in range(taps):
                    above = simd.load(between, (row_starts[y] + tap) * new_columns, x, SPAN)
                    share = simd.splat(row_weights, y * taps, tap, LANES, 1)
                    tall = simd.multiply_add(above, share, tall)
                simd.store(target, (plane * new_rows + y) * new_columns, x, tall)
