"""Choose the regressors from which an image is expected to gain the most."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.probe import compression, network
from srflow.probe.sample import Sample
from srflow.raster import Raster

#: dB over bicubic, for an image of each of `network.KINDS` (rows) and each choice (columns).
_GAINS = np.array(
    [
        [1.7, 1.55, 0.4, -0.5, 0.9],
        [1.1, 1.45, 0.7, -2.0, 0.8],
        [-2.3, -0.5, 0.8, -5.0, -0.4],
        [0.7, 0.6, 0.2, 2.0, 0.5],
        [0.1, 0.2, 0.2, -1.0, 0.8],
    ]
)

#: The weight of each kind before any pixel is seen. A clean image must seldom lose its due.
_PRIOR = np.array([1, 0.05, 0.03, 0.03, 0.03])


def judge_source(raster: Raster, read_head: Callable[[], NDArray[Any]]) -> str:
    """Return one of `SOURCE_KINDS`. `read_head` is called only if the header does not settle it."""
    compressed = compression.kind_of_table(raster.jpeg_table) if raster.jpeg_table else None
    if compressed == "jpeg-low":
        return compressed
    head = read_head()
    with np.errstate(all="ignore"):  # Holes travel as NaN.
        sample = Sample(raster, head)
        compressed = compressed or compression.kind_of_lattice(sample)
        if compressed == "jpeg-low":
            return compressed
        edges = sample.edges()
        if len(edges.windows) < network.FEWEST_WINDOWS and raster.bands > 1 + 2 * raster.rgb:
            edges = Sample(raster, head, raster.bands - 1).edges()  # A logo's shape is its alpha.
    if len(edges.windows) < network.FEWEST_WINDOWS:
        return compressed or "clean"
    if edges.are_hard():
        return "aliased"
    kind = network.KINDS[int(np.argmax(network.likelihoods(edges) * _PRIOR @ _GAINS))]
    # Fine compression keeps the jaggies, and sharpening those does more harm than it has done.
    return kind if kind == "aliased" or not compressed else compressed
