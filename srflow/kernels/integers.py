"""Features as 16-bit integers, which processors multiply at twice the rate of floats.

Each patch has a step of its own, so its precision does not depend on its contrast or on the tile.
"""

from collections.abc import Sized

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import lean_kernel

#: Features are rounded in blocks of this many.
BLOCK = 8

#: The largest integer that a feature becomes.
LARGEST = 2**14

_TINY = np.float32(1e-30)


def block_count(depth: int) -> Sized:
    """Return the blocks in `depth` features as a tuple's length, which kernels compile for."""
    return (0,) * (depth // BLOCK)


@lean_kernel
def round_rows(
    blocks: Sized,
    features: NDArray[np.float32],
    sources: NDArray[np.int32],
    scales: NDArray[np.float32],
    integers: NDArray[np.int16],
    steps: NDArray[np.float32],
) -> None:
    """Find ``integers[i] * steps[i] = features[sources[i] : sources[i] + d] * scales``.

    Parameters
    ----------
    blocks
        From `block_count`, for d features. d is a multiple of `BLOCK`.
    features : float32
    sources : (n,) int32
        In elements.
    scales : (d,) float32
    integers : (at least n * d,) int16
    steps : (at least n,) float32
    """
    depth = len(blocks) * BLOCK
    for i in range(len(sources)):
        peaks, source = simd.zeros(features, 1, BLOCK), sources[i]
        for block in range(0, depth, BLOCK):
            values = simd.load(features, source, block, BLOCK)
            peaks = simd.max_abs(simd.multiply(values, simd.load(scales, 0, block, BLOCK)), peaks)
        steps[i] = max(simd.largest(peaks), _TINY) * np.float32(1 / LARGEST)
    for i in range(len(sources)):
        factor, source = np.float32(1) / steps[i], sources[i]
        for block in range(0, depth, BLOCK):
            values = simd.load(features, source, block, BLOCK)
            values = simd.multiply(values, simd.load(scales, 0, block, BLOCK))
            simd.store(integers, i * depth, block, simd.to_int16(values, factor))
