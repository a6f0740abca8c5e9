"""The stages around a restorer's layers, which find an image's noise or its JPEG artefacts."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from srflow.kernels.restoration import (
    CHANNELS,
    PIXEL,
    add_multiple,
    interleave,
    removed,
    smooth_flat,
)
from srflow.stages.base import Stage, Tile, with_contiguous_rows
from srflow.stages.colour import YCBCR, YCBCR_TO_RGB
from srflow.stages.measures import Noise

#: The names of a restorer's layers, and of the attributes of `Measures` that describe them.
DamageKind = Literal["jpeg", "noise"]

_OF_GREY = np.diag([1.0, 0, 0])

#: For `smooth_flat`, fitted on the validation images. The luma moves by half a noise level at most.
_SHARE = np.float32(0.8)
_LIMITS = np.pad([[0.5, np.inf, np.inf]], ((0, 1), (0, PIXEL - 3))).astype(np.float32)


class DescribeDamage(Stage):
    """Convert damaged bands to Y, Cb, Cr and noise levels, normalised by the noise.

    Red, green and blue are one group. Any other band is a group of its own, without colour.
    """

    reads = {"image": 0}
    writes = "noisy"

    def __init__(self, kind: DamageKind) -> None:
        self.kind = kind

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(groups, rows, columns, 5)``."""
        image = with_contiguous_rows(tile["image"])
        groups: Sequence[Noise] = getattr(tile.measures, self.kind)
        noisy = tile.empty((len(groups), *image.shape[1:], CHANNELS), np.float32)
        for noise, target in zip(groups, noisy, strict=True):
            matrix = (colour_matrices(noise)[0] / noise.level).astype(image.dtype)
            offset = image.dtype.type(noise.offset)
            interleave(bands_of(image, noise), matrix, offset, noise.chroma, noise.growth, target)
        return noisy


class StartRestoring(Stage):
    """Take the noisy image as the first estimate of the clean one."""

    reads = {"noisy": 0}
    writes = "restored"

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(groups, rows, columns, 5)``, without a copy."""
        return tile["noisy"]


class SmoothSkipped(StartRestoring):
    """Take the noisy image as the first estimate, but smooth it where the restorer will skip.

    That does much of what a regressor would do there, and costs little more than a copy.

    Parameters
    ----------
    threshold : float
        The `Layer.threshold` of the restorer's first layer.
    """

    reads = {"noisy": 1, "activity": 0}

    def __init__(self, threshold: float) -> None:
        self.threshold = threshold

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(groups, rows, columns, 5)``."""
        activity = with_contiguous_rows(tile["activity"], np.float32)
        groups, rows, columns = activity.shape
        # The spare pixel of a `Projection.canvas`, so that the layer can work in this memory.
        memory = tile.empty((groups, rows, columns + 1, CHANNELS), np.float32)
        memory[:, :, -1] = 0
        scratch = tile.empty((columns * CHANNELS + PIXEL,), np.float32)
        threshold, smooth = np.float32(self.threshold**2), memory[:, :, :-1]
        for noisy, own, target in zip(tile["noisy"], activity, smooth, strict=True):
            smooth_flat(noisy, own, threshold, _SHARE, _LIMITS, scratch, target)
        return smooth


class ExtractDamage(Stage):
    """Convert what the restorer removed back to the image's bands and units."""

    reads = {"image": 0, "noisy": 0, "restored": 0}
    writes = "damage"

    def __init__(self, kind: DamageKind) -> None:
        self.kind = kind

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``, which is zero in the undamaged bands."""
        image, noisy, restored = tile["image"], tile["noisy"], tile["restored"]
        damage = tile.empty(image.shape, image.dtype)
        groups = getattr(tile.measures, self.kind)
        if sum(len(bands_of(damage, noise)) for noise in groups) < len(damage):
            damage.fill(0)
        for group, noise in enumerate(groups):
            matrix = (colour_matrices(noise)[1] * noise.level).astype(image.dtype)
            removed(noisy[group], restored[group], matrix, bands_of(damage, noise))
        return damage


class AddDamage(Stage):
    """Add a multiple of the damage to the image: -1 removes it.

    Parameters
    ----------
    factor : float
    writes : str
    """

    reads = {"image": 0, "damage": 0}

    def __init__(self, factor: float, *, writes: str = "image") -> None:
        self.factor, self.writes = factor, writes

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``."""
        image = tile["image"]
        result = tile.empty(image.shape, image.dtype)
        add_multiple(
            with_contiguous_rows(image),
            with_contiguous_rows(tile["damage"]),
            image.dtype.type(self.factor),
            result,
        )
        return result


def bands_of(image: NDArray[Any], noise: Noise) -> NDArray[Any]:
    """Return the one or three bands of ``(bands, rows, columns)`` that have a noise."""
    return image[noise.band : noise.band + (3 if noise.rgb else 1)]


def colour_matrices(noise: Noise) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the ``(3, 3)`` matrices from those bands to Y, Cb and Cr, and back."""
    return (YCBCR, YCBCR_TO_RGB) if noise.rgb else (_OF_GREY, _OF_GREY)
