"""Replace the detail in some quarters of some pixels."""

import numpy as np
from numpy.typing import NDArray

from srflow.kernels.compiler import lean_kernel


@lean_kernel
def replace_phases(
    values: NDArray[np.float32],
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    corners: NDArray[np.bool_],
    scale: int,
    detail: NDArray[np.float32],
) -> None:
    """Copy `values` into the listed pixels, at each phase whose nearest corner is set.

    Parameters
    ----------
    values : (n, scale ** 2) float32
    starts, columns
        Of a `PatchList`.
    corners : (planes, rows + 1, width + 1) bool
    scale : int
    detail : (planes, rows, width, at least scale ** 2) float32
    """
    rows = detail.shape[1]
    for row in range(len(starts) - 1):
        plane, y = row // rows, row % rows
        for pixel in range(starts[row], starts[row + 1]):
            x = columns[pixel]
            for v in range(scale):
                for u in range(scale):
                    if corners[plane, y + (2 * v >= scale), x + (2 * u >= scale)]:
                        detail[plane, y, x, v * scale + u] = values[pixel, v * scale + u]
