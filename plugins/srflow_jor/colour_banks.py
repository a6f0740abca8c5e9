"""The filter banks that the joint fit of a restorer starts from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from srflow import Stage
from srflow.stages import ColourBank
from srflow.training import TrainingSet
from srflow_jor.hashing import ROUTED
from srflow_jor.layers import contrast_weights

_SAMPLES = 150_000
_FOCUS = 0.16  # How fast a tap's weight falls with its squared distance from the middle.

# How much each input counts in the PCA, beside a difference in luma.
_CHROMA, _CORRECTION, _LEVEL = 2.0, 2.5, 2.5


def principal_colour_bank(
    data: TrainingSet, features: int, *, after: Sequence[Stage] = ()
) -> ColourBank:
    """Return the PCA of the colours around a pixel and of its noise level, with the strongest last.

    Parameters
    ----------
    data : TrainingSet
        Of scale 1.
    features : int
    after : sequence of Stage
        In a cascade, the layers before. The PCA then takes in their corrections too.
    """
    emphases = _later_tap_weights() if after else [_first_tap_weights(wide=features > ROUTED)]
    weights = np.concatenate([each.ravel() for each in emphases])

    def bank(filters: NDArray[np.float64]) -> ColourBank:
        parts = np.split(filters.astype(np.float32), [emphases[0].size])
        return ColourBank(
            *(part.reshape(*each.shape, -1) for part, each in zip(parts, emphases, strict=False))
        )

    inputs = _differences(emphases)[:, weights > 0] * weights[weights > 0]
    values = data.patches(_SAMPLES, bank(inputs), after=after).features
    values *= contrast_weights(values) ** 1.5
    _, components = np.linalg.eigh(values.T.astype(np.float64) @ values)
    return bank(inputs @ components[:, -features:])


def _first_tap_weights(*, wide: bool) -> NDArray[np.float64]:
    """Return the weight of each tap: ``(9, 9, 5)``, or ``(3, 3, 5)`` for the fewest features."""
    squares, even = _grid(4 if wide else 1)
    luma = np.exp(-_FOCUS * squares) * (squares <= 10)
    # Chroma is smooth, so the taps of a wide window lie far apart.
    used = (even & (squares <= 16)) | (squares == 1) if wide else True
    chroma = np.exp(-_FOCUS * squares / 3) * used * _CHROMA
    level = (squares == 0) * _LEVEL
    return np.dstack([luma, chroma, chroma, level, level])


def _later_tap_weights() -> list[NDArray[np.float64]]:
    """Return the weights of the taps on the restored image, and of those on the noisy one."""
    squares, even = _grid(2)
    luma = np.exp(-_FOCUS * squares) * (squares <= 5)
    chroma = np.exp(-_FOCUS * squares / 2) * (even | (squares == 1)) * _CHROMA
    doubt = (squares <= 1) * _LEVEL / 2
    restored = np.dstack([luma, chroma, chroma, doubt, doubt])
    squares, _ = _grid(1)
    middle = squares == 0
    corrections = np.dstack([np.exp(-0.4 * squares), middle, middle]) * _CORRECTION
    return [restored, np.dstack([corrections, middle * _LEVEL / 2, middle * _LEVEL / 2])]


def _grid(radius: int) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return each tap's squared distance from the middle, and whether its offsets are both even."""
    y, x = np.indices((2 * radius + 1,) * 2) - radius
    return y**2 + x**2, (y % 2 == 0) & (x % 2 == 0)


def _differences(emphases: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Return a column for each tap that ignores the image's offset.

    A restored colour is taken less the mean of its window, and a noisy one less the restored one.
    """
    restored, *noisy = emphases
    taps = np.arange(restored.size).reshape(restored.shape)
    matrix = np.eye(sum(each.size for each in emphases))
    for channel in range(3):
        own, weights = taps[..., channel].ravel(), restored[..., channel].ravel()
        matrix[np.ix_(own, own)] -= (weights / weights.sum())[:, None]
    for each in noisy:
        border = (len(restored) - len(each)) // 2
        noisy_taps = restored.size + np.arange(each.size).reshape(each.shape)
        matrix[taps[border:-border, border:-border, :3], noisy_taps[..., :3]] = -1
    return matrix
