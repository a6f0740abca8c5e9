"""Whole planes in memory, as training and evaluation handle them."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.engine.pipeline import Pipeline
from srflow.engine.tiling import fold
from srflow.stages import Bicubic, Stage
from srflow.stages.measures import UNMEASURED, Measures


def cut(planes: NDArray[Any], rows: range, columns: range) -> NDArray[Any]:
    """Return a window of ``(n, rows, columns, ...)``, mirrored where it reaches past the ends."""
    height, width = planes.shape[1:3]
    if min(rows.start, columns.start, height - rows.stop, width - columns.stop) >= 0:
        return planes[:, rows.start : rows.stop, columns.start : columns.stop]
    return planes[:, fold(rows, height)].take(fold(columns, width), 2)


def apply(
    stages: Sequence[Stage],
    planes: NDArray[Any],
    *,
    input_field: str,
    margin: int = 0,
    measures: Measures = UNMEASURED,
) -> NDArray[Any]:
    """Run stages on planes, as one tile.

    Parameters
    ----------
    stages : sequence of Stage
    planes : (n, rows, columns, ...) float
    input_field : str
        The field that the planes are.
    margin : int
        The pixels on each side that serve as halo only. Past them, the planes are mirrored.
    measures : Measures

    Returns
    -------
    (n, new rows, new columns, ...) ndarray
    """
    pipeline = Pipeline(stages, input_field=input_field)
    rows, columns = (
        range(math.ceil((size - 2 * margin) * zoom))
        for size, zoom in zip(planes.shape[1:3], pipeline.zoom, strict=True)
    )
    needed = (range(s.start + margin, s.stop + margin) for s in pipeline.needs(rows, columns))
    return pipeline.run(cut(planes, *needed), rows, columns, measures=measures)


def resize(plane: NDArray[Any], zoom: float | Fraction) -> NDArray[Any]:
    """Resize a ``(rows, columns)`` float32 or float64 plane, as MATLAB's ``imresize`` does."""
    stage = Bicubic(Fraction(zoom).limit_denominator(10_000), writes="image")
    return np.ascontiguousarray(apply([stage], plane[None], input_field="image")[0])


def crop_to_multiple(plane: NDArray[Any], scale: int) -> NDArray[Any]:
    """Drop the last rows and columns, so that `scale` divides both sizes."""
    return plane[: len(plane) // scale * scale, : plane.shape[1] // scale * scale]
