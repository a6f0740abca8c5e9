"""Anchored neighbourhood regression, and the other methods on its dictionary."""

import srflow
from srflow_anr.anchored import AdjustedAnchored, Anchored, Global
from srflow_anr.embedding import LeastSquares, LocallyLinear, NonNegative, Ridge, Zeyde


@srflow.hookimpl
def srflow_methods() -> list[srflow.Method]:
    """Offer ``anr``, ``gr``, ``aplus``, ``zeyde`` and the four ``ne-`` methods."""
    anchored = [Anchored(), Global(), AdjustedAnchored()]
    return [*anchored, Zeyde(), LeastSquares(), NonNegative(), LocallyLinear(), Ridge()]
