"""The quantisation constraint: a restored JPEG must still agree with its file.

Each DCT coefficient of the original lay within half a step of the stored one. A restorer does not
know the blocks, so it strays beyond that in some coefficients and is too timid in others.
"""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.common.raster import Quantisation
from srflow.kernels.coefficients import (
    WIDEST,
    Prior,
    Transform,
    constrain,
    keep_beyond_range,
)
from srflow.kernels.dct import FREQUENCY, SIDE, dct_matrix
from srflow.kernels.restoration import CHANNELS
from srflow.stages.base import Stage, Tile
from srflow.stages.measures import Noise
from srflow.stages.restoration import bands_of, colour_matrices

#: Fitted on the validation images, at qualities 40 and 58. Its `rounding` is in squared levels.
_PRIOR = Prior(
    zero_slopes=1.25 - 0.019 * FREQUENCY,
    other_slopes=0.5 + 0.13 * FREQUENCY,
    zero_limit=np.float32(0.71),
    other_limit=np.float32(0.42),
    bias=np.float32(0.054),
    rounding=np.float32(30),
    clipping=np.float32(0.6),
)


#: Moves every coefficient onto the lattice.
_NEAREST = Prior(0 * FREQUENCY, 0 * FREQUENCY, *np.array([1, 1, 0, np.inf, 0], np.float32))

#: So many rows are still in the cache when their next channel has its turn.
_BAND = 3 * WIDEST

_Channel = tuple[int, Transform, Transform, NDArray[np.float32], Prior]


class ConstrainCoefficients(Stage):
    """Hold each restored JPEG whose tables are known to its DCT coefficients.

    A block that is not on their lattice stays as it is, so wrong tables do no harm.

    Parameters
    ----------
    unclipping : int
        The rounds in which to find the coefficients of blocks that the decoder clipped at black or
        white. A few gain up to 0.2 dB on a white ground, and each takes longer than all the rest.
    least_luma_step : float
        The luma is left as it is if the mean of its steps is below this many levels of the file.
    """

    reads = {"restored": 0, "noisy": 0, "image": 0}
    writes = "restored"
    block = WIDEST

    def __init__(self, *, unclipping: int = 0, least_luma_step: float = 0) -> None:
        self.unclipping, self.least_luma_step = unclipping, least_luma_step

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(groups, rows, columns, 5)``, in the memory of ``restored``."""
        # A plugin's stage that wraps this one may not ask for whole blocks.
        blocks = np.s_[:, _whole_blocks(tile.rows), _whole_blocks(tile.columns)]
        restored, noisy, image = (tile[name][blocks] for name in self.reads)
        (_, rows, columns), scratch = image.shape, tile.empty((5, WIDEST**2), np.float32)
        for damage, decoded, target in zip(tile.measures.jpeg, noisy, restored, strict=True):
            if not (damage.quantisation and decoded.size):
                continue
            channels = _channels(damage.quantisation, damage.level, damage.rgb)
            stored = decoded
            if self.unclipping and _may_be_clipped(image, damage):
                # As part of a wider array, like the fields, it needs no kernels of its own.
                stored = tile.empty((rows, columns + 1, CHANNELS), np.float32)[:, :-1]
                stored[...] = decoded
                for _ in range(self.unclipping):
                    _unclip(image, damage, channels, decoded, stored, scratch)
            if damage.quantisation.mean_luma_step < self.least_luma_step:
                channels = channels[1:]
            for top, arguments in itertools.product(range(0, rows, _BAND), channels):
                band = slice(top, top + _BAND)
                constrain(stored[band], target[band], *arguments, scratch)
        return tile["restored"]


def _may_be_clipped(image: NDArray[Any], damage: Noise) -> bool:
    """Tell whether any value reaches an extreme. If none does, unclipping changes nothing."""
    bands, (lowest, highest) = bands_of(image, damage), damage.extremes
    return not (lowest < bands.min() and bands.max() < highest)


def _unclip(
    image: NDArray[Any],
    damage: Noise,
    channels: list[_Channel],
    decoded: NDArray[np.float32],
    guess: NDArray[np.float32],
    scratch: NDArray[np.float32],
) -> None:
    """Improve a `guess` of what was `decoded` before clipping, by two alternating projections."""
    for channel, down, across, steps, _ in channels:
        down, across = (each._replace(original=each.decoded) for each in (down, across))
        constrain(guess, guess, channel, down, across, steps, _NEAREST, scratch)
    from_bands, to_bands = (each.astype(np.float32) for each in colour_matrices(damage))
    extremes = image.dtype.type(damage.extremes[0]), image.dtype.type(damage.extremes[1])
    keep_beyond_range(bands_of(image, damage), extremes, to_bands, from_bands, decoded, guess)


def _whole_blocks(span: range) -> slice:
    return slice(-span.start % WIDEST, max(len(span) - span.stop % WIDEST, 0))


@functools.lru_cache(maxsize=64)
def _channels(tables: Quantisation, level: float, rgb: bool) -> list[_Channel]:
    """Return the arguments of `constrain` for Y, and for any Cb and Cr, in units of `level`."""
    unit = np.float32(tables.unit / level)
    channels = [(0, (1, 1), tables.luma)]
    if rgb and tables.chroma:
        channels += [(channel, tables.subsampling, tables.chroma) for channel in (1, 2)]
    return [
        (
            channel,
            _transform(down),
            _transform(across),
            np.maximum(steps, 1, dtype=np.float32) * unit,
            # Undoing the interpolation of chroma amplifies the rounding of its pixels.
            _PRIOR._replace(rounding=_PRIOR.rounding * down * across * unit**2),
        )
        for channel, (down, across), steps in channels
    ]


@functools.cache
def _transform(subsampling: int) -> Transform:
    """Return the DCT of samples that each stand for one pixel, or for two."""
    dct = dct_matrix()
    if subsampling == 1:
        matrices = dct.T, dct.T, dct
    else:
        pixels, samples = np.arange(WIDEST), np.arange(SIDE)
        mean = (pixels // 2 == samples[:, None]) / 2
        # libjpeg interpolates linearly. The outermost two pixels also depend on the next block.
        linear = np.array([np.interp(pixels / 2 - 0.25, samples, unit) for unit in np.eye(SIDE)]).T
        inner = linear * ((pixels > 0) & (pixels < WIDEST - 1))[:, None]
        inverse = linear @ np.linalg.inv(dct @ mean @ linear)
        matrices = (dct @ np.linalg.pinv(inner)).T, (dct @ mean).T, inverse.T
    return Transform(*(np.ascontiguousarray(matrix, np.float32) for matrix in matrices))
