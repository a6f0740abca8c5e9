"""A tiny network that tells from an image's edges how it was reduced."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.probe.blas import serial_product
from srflow.probe.sample import Edges

#: The kinds that it tells apart.
KINDS = ("clean", "sharp", "aliased", "soft", "jpeg-low")

#: Fewer windows than this are no evidence.
FEWEST_WINDOWS = 12

WEIGHTS_FILE = Path(__file__).with_name("network.npz")

Weights = Mapping[str, NDArray[np.float32]]


def likelihoods(edges: Edges, weights: Weights | None = None) -> NDArray[np.float32]:
    """Return how well each of `KINDS` explains the edges, as shares that add up to 1."""
    layers = activations(edges.windows[None], np.array([edges.candidates]), weights or _shipped())
    return np.asarray(layers[-1][0])


def activations(
    windows: NDArray[np.float32], candidates: NDArray[Any], weights: Weights
) -> list[NDArray[np.float32]]:
    """Run the network: two layers on each window, their mean, and two layers on that.

    Parameters
    ----------
    windows : (images, n, 49) float32
    candidates : (images,) int
        See `Edges`. They tell the network how far to trust the mean.
    weights : mapping of str to float32 ndarray

    Returns
    -------
    list of float32 ndarray
        The flattened windows, the first and the second layer, the summary of each image, the
        third layer, and the ``(images, kinds)`` shares.
    """
    pixels = windows.reshape(-1, windows.shape[2])
    first = _rectified(pixels, weights["first"])
    second = _rectified(first, weights["second"])
    means = np.einsum("ijk->ik", second.reshape(*windows.shape[:2], -1)) / windows.shape[1]
    summary = np.column_stack([means, 8 / np.sqrt(candidates, dtype=np.float32)])
    third = _rectified(summary, weights["third"])
    scores = serial_product(third, weights["last"]) + weights["bias"]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return [pixels, first, second, summary, third, odds / odds.sum(axis=1, keepdims=True)]


def _rectified(inputs: NDArray[np.float32], matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    outputs = serial_product(inputs, matrix)
    return outputs.clip(0, np.inf, out=outputs)  # Faster than `maximum` with a scalar.


@functools.cache
def _shipped() -> Weights:
    with np.load(WEIGHTS_FILE, allow_pickle=False) as arrays:
        return dict(arrays)
