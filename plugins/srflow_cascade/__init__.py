"""The method ``cascade``: layers of ``jor``, each of which refines the estimate of the last."""

from __future__ import annotations

from typing import TYPE_CHECKING

import srflow
from srflow_jor.fast import FastJor

if TYPE_CHECKING:
    from srflow.training import TrainingSet


class Cascade(FastJor):
    """Several rounds of selection and projection. The best pictures, above FSRCNN's quality."""

    name = "cascade"

    def train(
        self,
        data: TrainingSet,
        *,
        regressors: int = 64,
        features: int = 32,
        patches: int = 50_000_000,
        threshold: float = 0.0,
        layers: int = 4,
    ) -> list[srflow.Layer]:
        """Add the layers one by one, then fit them all through overlap-add and through each other.

        Parameters
        ----------
        data : TrainingSet
        regressors, features : int
            In each layer.
        patches : int
            The length of the joint fit.
        threshold : float
            As for ``jor``. At 0 there is no linear layer, and only flat patches are skipped.
        layers : int
        """
        from srflow_jor.training import train_layers

        return train_layers(self, data, layers, regressors, features, patches, threshold)


@srflow.hookimpl
def srflow_methods() -> list[srflow.Method]:
    """Offer ``cascade``."""
    return [Cascade()]
