"""Hold a restored JPEG to the DCT coefficients that its file stores."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import inlined_kernel, lean_kernel
from srflow.kernels.dct import SIDE, multiply
from srflow.kernels.restoration import CHANNELS

#: The most pixels that a block spans: those of halved chroma.
WIDEST = 2 * SIDE

_COUNT = SIDE**2


class Transform(NamedTuple):
    """Between n pixels along one axis and their 8 coefficients. Each matrix is C-contiguous.

    Attributes
    ----------
    decoded : (n, 8) float32
        Gives the stored coefficients of pixels that a decoder made.
    original : (n, 8) float32
        Gives the coefficients that an encoder would find.
    inverse : (8, n) float32
    """

    decoded: NDArray[np.float32]
    original: NDArray[np.float32]
    inverse: NDArray[np.float32]


class Prior(NamedTuple):
    """Where within its step a coefficient probably lay, given the restorer's correction c.

    With c in steps, and ``t = slope * c - bias * sign(stored)``, that is
    ``t / hypot(1, t / limit)`` from the stored value.

    Attributes
    ----------
    zero_slopes, other_slopes : (64,) float32
        For coefficients that were rounded to zero, and for the others.
    zero_limit, other_limit, bias : float32
    rounding, clipping : float32
        A block is left as it is unless its squared distance from the lattice is below `rounding`
        plus `clipping` times that of a block which lies near it by chance.
    """

    zero_slopes: NDArray[np.float32]
    other_slopes: NDArray[np.float32]
    zero_limit: np.float32
    other_limit: np.float32
    bias: np.float32
    rounding: np.float32
    clipping: np.float32


@lean_kernel
def constrain(
    noisy: NDArray[np.float32],
    restored: NDArray[np.float32],
    channel: int,
    down: Transform,
    across: Transform,
    steps: NDArray[np.float32],
    prior: Prior,
    scratch: NDArray[np.float32],
) -> None:
    """Move each block of one channel of `restored` to where the `prior` expects it.

    Parameters
    ----------
    noisy, restored : (rows, columns, 5) float32, with contiguous rows
        They consist of whole blocks.
    channel : int
    down, across : Transform
    steps : (64,) float32
    prior : Prior
    scratch : (5, WIDEST ** 2) float32
    """
    height, width = len(down.decoded), len(across.decoded)
    stored, change = simd.flat_view(scratch, (0,), 0), simd.flat_view(scratch, (1,), 0)
    half, pixels = simd.flat_view(scratch, (2,), 0), simd.flat_view(scratch, (3,), 0)
    inverse_down, inverse_across = (
        simd.flat_view(down.inverse, 0, 0),
        simd.flat_view(across.inverse, 0, 0),
    )
    inverse_steps = simd.flat_view(scratch, (4,), 0)
    for i in range(_COUNT):
        inverse_steps[i] = np.float32(1) / steps[i]
    for top in range(0, noisy.shape[0], height):
        for left in range(0, noisy.shape[1], width):
            _analyse(noisy, (top, left, channel), down.decoded, across.decoded, half, stored)
            _analyse(restored, (top, left, channel), down.original, across.original, half, change)
            if not _find_change(stored, steps, inverse_steps, prior, half, change):
                continue
            multiply(inverse_down, (1, height), change, (height, SIDE, SIDE), half)
            multiply(half, (SIDE, 1), inverse_across, (height, SIDE, width), pixels)
            for y in range(height):
                target = simd.flat_view(restored, (top + y, left, channel), 0)
                for x in range(0, width, SIDE):
                    for i in range(SIDE):
                        target[np.uint64((x + i) * CHANNELS)] += pixels[
                            np.uint64(y * width + x + i)
                        ]


@lean_kernel
def keep_beyond_range(
    bands: NDArray[Any],
    extremes: tuple[Any, Any],
    to_bands: NDArray[np.float32],
    from_bands: NDArray[np.float32],
    noisy: NDArray[np.float32],
    guess: NDArray[np.float32],
) -> None:
    """Set `guess` back to `noisy`, except where it takes a clipped band further out.

    Parameters
    ----------
    bands : (1 or 3, rows, columns) float
    extremes : (float, float)
        The values at which a band counts as clipped.
    to_bands, from_bands : (3, 3) float32
        From Y, Cb and Cr to the bands, and back.
    noisy, guess : (rows, columns, 5) float32
    """
    (count, rows, columns), (lowest, highest) = bands.shape, extremes
    for y in range(rows):
        for x in range(columns):
            known, own = simd.flat_view(noisy, (y, x), 0), simd.flat_view(guess, (y, x), 0)
            luma, cb, cr = own[0] - known[0], own[1] - known[1], own[2] - known[2]
            own[0], own[1], own[2] = known[0], known[1], known[2]
            for band in range(count):
                value = bands[band, y, x]
                if lowest < value < highest:
                    continue
                excess = to_bands[band, 0] * luma + to_bands[band, 1] * cb + to_bands[band, 2] * cr
                if (excess > 0) == (value >= highest):
                    for channel in range(3):
                        own[channel] += from_bands[channel, band] * excess


@inlined_kernel
def _find_change(
    stored: NDArray[np.float32],
    steps: NDArray[np.float32],
    inverse_steps: NDArray[np.float32],
    prior: Prior,
    scratch: NDArray[np.float32],
    values: NDArray[np.float32],
) -> bool:
    """Replace restored `values` by their change. Tell whether the block lies on the lattice."""
    one, mean = np.float32(1), values[0]
    zero_slopes, other_slopes, zero_limit, other_limit, bias, _, clipping = prior
    for i in range(_COUNT):
        step, value, inverse = steps[i], stored[i], inverse_steps[i]
        count = np.rint(value * inverse)
        sign = min(max(count, -one), one)
        slope = zero_slopes[i] + abs(sign) * (other_slopes[i] - zero_slopes[i])
        limit = zero_limit + abs(sign) * (other_limit - zero_limit)
        correction = values[i] * inverse - count
        values[i] = step * (_soft_clip(slope * correction - bias * sign, limit) - correction)
        miss, chance = value - count * step, min(value * value, step * step * np.float32(1 / 12))
        scratch[i] = miss * miss - clipping * chance
    # The lattice of the mean would depend on the image's offset, so it is not rounded.
    correction, scratch[0] = (mean - stored[0]) / steps[0], -prior.rounding
    shifted = other_slopes[0] * correction
    values[0] = steps[0] * (_soft_clip(shifted, other_limit) - correction)
    simd.store(scratch, 0, 0, simd.sums(simd.load(scratch, 0, 0, _COUNT), _COUNT))
    return bool(scratch[0] < 0)


@lean_kernel
def _soft_clip(value: np.float32, limit: np.float32) -> np.float32:
    return np.float32(value * limit / np.sqrt(limit * limit + value * value))


@inlined_kernel
def _analyse(
    field: NDArray[np.float32],
    corner: tuple[int, int, int],
    down: NDArray[np.float32],
    across: NDArray[np.float32],
    half: NDArray[np.float32],
    coefficients: NDArray[np.float32],
) -> None:
    """Set ``coefficients = down.T @ block @ across``."""
    block, strides = simd.flat_view(field, corner, 0), (field.strides[0] // 4, CHANNELS)
    multiply(block, strides, simd.flat_view(across, 0, 0), (len(down), len(across), SIDE), half)
    multiply(simd.flat_view(down, 0, 0), (1, SIDE), half, (SIDE, len(down), SIDE), coefficients)
