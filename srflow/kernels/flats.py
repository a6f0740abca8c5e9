"""Pull the enlarged values of a flat ground onto that ground, in one plane."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srflow.kernels import simd
from srflow.kernels.compiler import lean_kernel

#: Further than this from any edge, no layer adds detail.
REACH = 4

#: What is known of a pixel: nothing to do, that it equals its 8 neighbours, that it is one of
#: 2 x 2 equal pixels, or only that there are such pixels nearby.
SKIPPED, INSIDE, ON_GROUND, NEAR_GROUND = range(4)

# Ringing and a regressor's errors grow with the edge that causes them. So these are shares of a
# pixel's span: the range of the pixels within `REACH` of it, or about half that below x4,
# where the layers err less.
_ERROR = np.float32(0.2)  # Enlarged values this close to their ground are pulled onto it.
_RINGING = np.float32(0.02)  # A pixel this close to a neighbour's ground lies on it too.
_ROUNDING = np.float32(0.012)  # 2 x 2 pixels this close are a ground but for their rounding.
_RIPPLE = np.float32(0.055)  # Ringing leaves the 2 x 2 pixels of a narrow ground this close.
_WALL = np.float32(0.1)  # Such a ground has steps of this height on two opposite sides.
_ALIKE = np.float32(0.05)  # Enlarged values this close to each other share a ground.
_MOST_SHIFT = np.float32(0.015)  # An estimate stays this near a pixel's own, so faint lines last.
_EDGE = np.float32(0.25)  # A neighbour that differs by more than this is not worth looking at.

_OVERSHOOT = np.float32(0.15)  # Beside a step, a reduction overshoots by up to this share of it.
_TRUST = np.float32(0.8)  # An estimated ground errs too, so it is drawn towards the pixel.
_SLOPE = np.float32(1.5)  # With this, the pull ends at three times the threshold.


class Scratch(NamedTuple):
    """The working memory of `keep_flat`.

    Attributes
    ----------
    enlarged : (n, scale ** 2) float32
        Bicubic plus detail, less the pixel, for each listed pixel that is not `INSIDE`.
    slots : (rows, width) int32
        Each listed pixel's place in the list.
    spans : (width,) float32
    extremes : (2, width + 2 * REACH), of the type of the luma
    """

    enlarged: NDArray[np.float32]
    slots: NDArray[np.int32]
    spans: NDArray[np.float32]
    extremes: NDArray[Any]


@lean_kernel
def keep_flat(
    luma: NDArray[Any],
    roles: NDArray[np.uint8],
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    flattening: NDArray[np.float32],
    scratch: Scratch,
    detail: NDArray[np.float32],
) -> None:
    """Change `detail` so that bicubic plus detail is the ground, wherever it is nearly so.

    The outermost pixels serve only as neighbours, and their results mean nothing.

    Parameters
    ----------
    luma : (rows + 2 * REACH, width + 2 * REACH) float, with contiguous rows
    roles : (rows, width) uint8
    starts, columns
        Of the `PatchList` of all pixels that are not `SKIPPED`.
    flattening : (n, scale ** 2) float32
        For each of them, the detail that would make all its enlarged values equal to the pixel.
    scratch : Scratch
    detail : (rows, width, at least scale ** 2) float32, with contiguous channels
    """
    (rows, width), phases = roles.shape, flattening.shape[1]
    enlarged, slots, spans, extremes = scratch
    gain = np.float32(max(phases / 16, 0.5))
    # Grounds are estimated from a copy, so the order of the pixels does not matter.
    for y in range(rows):
        for slot in range(starts[y], starts[y + 1]):
            x = columns[slot]
            slots[y, x], added = slot, simd.flat_view(detail, (y, x), 0)
            if roles[y, x] == INSIDE:
                for i in range(phases):
                    added[i] = flattening[slot, i]
            else:
                for i in range(phases):
                    enlarged[slot, i] = added[i] - flattening[slot, i]

    for y in range(1, rows - 1):
        if starts[y] < starts[y + 1]:
            _find_spans(luma, y, gain, extremes, spans)
        for slot in range(starts[y], starts[y + 1]):
            x = columns[slot]
            if roles[y, x] == INSIDE or not 0 < x < width - 1:
                continue
            ground = _ground(luma, roles, scratch, y, x)
            if np.isnan(ground):
                continue
            threshold, target = _ERROR * spans[x], simd.flat_view(detail, (y, x), 0)
            for i in range(phases):
                # Firm thresholding: small errors vanish, and large differences stay as they are.
                error = enlarged[slot, i] - ground
                left = min(max(abs(error) - threshold, np.float32(0)) * _SLOPE, abs(error))
                target[i] = flattening[slot, i] + ground + np.copysign(left, error)


@lean_kernel
def _find_spans(
    luma: NDArray[Any], y: int, gain: np.float32, extremes: NDArray[Any], spans: NDArray[np.float32]
) -> None:
    """Set `spans` to `gain` times the range of the values within `REACH` of each pixel of a row."""
    lows, highs = extremes[0], extremes[1]
    source = simd.flat_view(luma, (y,), 0)
    stride = luma.strides[0] // luma.itemsize
    for x in range(len(lows)):
        low = high = source[x]
        for i in range(1, 2 * REACH + 1):
            value = source[np.uint64(x + i * stride)]
            low, high = min(low, value), max(high, value)
        lows[x], highs[x] = low, high
    for x in range(len(spans)):
        low, high = lows[x], highs[x]
        for i in range(1, 2 * REACH + 1):
            low, high = min(low, lows[np.uint64(x + i)]), max(high, highs[np.uint64(x + i)])
        spans[x] = gain * (high - low)


@lean_kernel
def _ground(
    luma: NDArray[Any], roles: NDArray[np.uint8], scratch: Scratch, y: int, x: int
) -> np.float32:
    """Return the ground under a pixel, relative to it, or NaN if it lies on none."""
    if roles[y, x] == ON_GROUND:
        return np.float32(0)
    span = scratch.spans[x]
    known = _known_ground(luma, roles, y, x, span)
    if not np.isnan(known):
        return known
    own = _mean_if_even(scratch.enlarged, scratch.slots[y, x], _ERROR * span)
    if np.isnan(own):
        return own
    # Only a narrow ground can hide in ringing. Faint lines and photographs would turn into squares.
    ripple = _least_ripple(luma, y, x)
    if ripple < _RIPPLE * span and _lies_between_edges(luma, y, x, _WALL * span):
        return _TRUST * _estimate_ground(luma, roles, scratch, y, x, own)
    return np.float32(0 if ripple < _ROUNDING * span else np.nan)


@lean_kernel
def _known_ground(
    luma: NDArray[Any], roles: NDArray[np.uint8], y: int, x: int, span: np.float32
) -> np.float32:
    """Return a neighbour's ground from which a pixel differs only by ringing, or NaN.

    It is relative to the pixel.
    """
    best, fall, rise = np.float32(np.inf), np.float32(0), np.float32(0)
    for v in range(y - 1, y + 2):
        for u in range(x - 1, x + 2):
            step = np.float32(luma[v + REACH, u + REACH] - luma[y + REACH, x + REACH])
            best = step if (roles[v, u] == ON_GROUND) & (abs(step) < abs(best)) else best
            fall, rise = max(fall, -step), max(rise, step)
    overshoot = _OVERSHOOT * (rise if best > 0 else fall)
    return best if abs(best) <= max(_RINGING * span, overshoot) else np.float32(np.nan)


@lean_kernel
def _least_ripple(luma: NDArray[Any], y: int, x: int) -> np.float32:
    """Return the least range among the four cells of 2 x 2 pixels to which a pixel belongs."""
    least = np.float32(np.inf)
    for v in range(y + REACH - 1, y + REACH + 1):
        for u in range(x + REACH - 1, x + REACH + 1):
            cell = luma[v, u], luma[v, u + 1], luma[v + 1, u], luma[v + 1, u + 1]
            least = min(least, np.float32(max(cell) - min(cell)))
    return least


@lean_kernel
def _lies_between_edges(luma: NDArray[Any], y: int, x: int, height: np.float32) -> bool:
    """Tell whether some line through a pixel meets a step of this `height` on either side."""
    v, u = y + REACH, x + REACH
    for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
        sides = 0
        for sign in (-1, 1):
            last, is_found = luma[v, u], False
            for i in range(1, REACH + 1):
                value = luma[v + sign * i * down, u + sign * i * across]
                last, is_found = value, is_found or abs(value - last) > height
            sides += is_found
        if sides == 2:
            return True
    return False


@lean_kernel
def _mean_if_even(enlarged: NDArray[np.float32], slot: int, threshold: np.float32) -> np.float32:
    """Return the mean of a pixel's enlarged values, or NaN if most are far from it."""
    phases, total, alike = enlarged.shape[1], np.float32(0), 0
    for i in range(phases):
        total += enlarged[slot, i]
    mean = total / np.float32(phases)
    for i in range(phases):
        alike += abs(enlarged[slot, i] - mean) < threshold
    return mean if 2 * alike > phases else np.float32(np.nan)


@lean_kernel
def _estimate_ground(
    luma: NDArray[Any], roles: NDArray[np.uint8], scratch: Scratch, y: int, x: int, own: np.float32
) -> np.float32:
    """Return the ground under a pixel, relative to it, given its `own` enlarged mean.

    The reduction's own ringing has changed the pixel, and the layers have undone that but for
    their errors. So the ground is the mean of the enlarged values around it that are like its own.
    """
    enlarged, slots, spans, _ = scratch
    span, total, count = spans[x], np.float32(0), 0
    for v in range(y - 1, y + 2):
        for u in range(x - 1, x + 2):
            step = np.float32(luma[v + REACH, u + REACH] - luma[y + REACH, x + REACH])
            if roles[v, u] <= INSIDE or abs(step) > _EDGE * span:
                continue
            values, part = enlarged[slots[v, u]], np.float32(0)
            for i in range(len(values)):
                difference = values[i] + (step - own)
                is_alike = abs(difference) < _ALIKE * span
                part += difference if is_alike else np.float32(0)
                count += is_alike
            total += part
    limit = _MOST_SHIFT * span
    return own + min(max(total / np.float32(max(count, 1)), -limit), limit)
