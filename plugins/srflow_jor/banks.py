"""The filter banks that the joint fit starts from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from srflow import FilterBank, Stage, TrainingError
from srflow.training import TrainingSet, gradient_responses
from srflow_jor.layers import contrast_weights

_SAMPLES = 150_000
_WINDOW = 7
_FOCUS = 0.75  # How fast a gradient's weight falls with its squared distance from the middle.

# A later layer reads less of the luma, and the estimate of a pixel and its four neighbours.
_LATER_RADIUS_SQUARED = 5
_CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]])
_ESTIMATE_EMPHASIS = 2.0


def principal_bank(data: TrainingSet, features: int, *, after: Sequence[Stage] = ()) -> FilterBank:
    """Return the PCA of the papers' gradients, weighted to the middle, with the strongest last.

    Parameters
    ----------
    data : TrainingSet
    features : int
    after : sequence of Stage
        In a cascade, the layers before. The PCA then takes in their estimate too.
    """
    scale, pixels = data.scale, _WINDOW**2
    offsets = np.linspace(-1.5, 1.5, 6 * scale + 1)[1::2]
    falloff = np.exp(-_FOCUS * np.add.outer(offsets**2, offsets**2))
    responses = gradient_responses(scale) * np.tile(falloff.ravel(), 4)

    def bank(filters: NDArray[np.float64]) -> FilterBank:
        luma, estimate = np.split(filters.astype(np.float32), [pixels])
        on_estimate = estimate.reshape(*_CROSS.shape, scale**2, -1) if after else None
        return FilterBank(luma.reshape(_WINDOW, _WINDOW, -1), on_estimate)

    everything = np.eye(pixels + (_CROSS.size * scale**2 if after else 0))
    values = data.patches(_SAMPLES, bank(everything), after=after).features
    if not values.any():
        raise TrainingError("the training images are blank")
    values *= contrast_weights(values[:, :pixels])
    covariance = (values.T @ values).astype(np.float64) / len(values)

    if after:
        squares = (np.arange(_WINDOW) - _WINDOW // 2) ** 2
        responses *= (np.add.outer(squares, squares) <= _LATER_RADIUS_SQUARED).reshape(-1, 1)
        taps = np.repeat(_CROSS.ravel(), scale**2)
        luma_energy = np.trace(responses.T @ covariance[:pixels, :pixels] @ responses)
        balance = np.sqrt(luma_energy / (covariance.diagonal()[pixels:] @ taps + 1e-30))
        of_estimate = everything[:, pixels:] * taps * balance * _ESTIMATE_EMPHASIS
        responses = np.hstack([everything[:, :pixels] @ responses, of_estimate])
    _, components = np.linalg.eigh(responses.T @ covariance @ responses)
    return bank(responses @ components[:, -features:])
