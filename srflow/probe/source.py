"""Choose the regressors from which an image is expected to gain the most."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.probe import compression, network
from srflow.probe.sample import Sample
from srflow.raster import Raster

#: The dB that `jor` gains over bicubic on photographs that the network was not trained on, for
#: each of `network.KINDS` (rows) and each choice (columns).
_GAINS = np.array(
    [
        [2.7, 2.3, 0.9, 0.1, 1.4],
        [1.8, 2.2, 0.9, -0.7, 1.2],
        [-2.0, -0.2, 0.8, -3.8, 0.0],
        [1.5, 1.4, 0.5, 4.0, 1.1],
        [0.3, 0.6, 0.5, -1.5, 1.2],
    ]
)

#: The weight of each kind before any pixel is seen. They keep false alarms on clean images rare.
_PRIOR = np.array([1, 0.03, 0.06, 0.025, 0.02])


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
        if len(edges.windows) < network.FEWEST_WINDOWS and raster.planes > 1:
            edges = Sample(raster, head, raster.bands - 1).edges()  # A logo's shape is its alpha.
    if len(edges.windows) < network.FEWEST_WINDOWS:
        return compressed or "clean"
    if edges.are_hard():
        return "aliased"
    kind = network.KINDS[int(np.argmax(network.likelihoods(edges) * _PRIOR @ _GAINS))]
    # Fine compression keeps the jaggies, which the regressors for JPEG would sharpen.
    return kind if kind == "aliased" or not compressed else compressed
