"""The method ``jor``."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

import srflow
import srflow_models
from srflow.stages import as_colours
from srflow_jor.hashing import AxisTree

if TYPE_CHECKING:
    from srflow.training import TrainingSet


class FastJor(srflow.Method):
    """Jointly optimised regressors, chosen by a hash. The fastest, above SRCNN's quality."""

    name = "jor"
    models = srflow_models.FOLDER
    # A JPEG has lost its faintest detail, so skipping more of its luma costs only 0.01 dB.
    jpeg_colours = as_colours(np.diag([0.75, 1, 1]) @ srflow.Method.jpeg_colours)

    def load(self, layer: srflow.Layer) -> AxisTree:
        """Return the layer's hash."""
        return AxisTree.of(layer)

    def train(
        self,
        data: TrainingSet,
        *,
        regressors: int = 1024,
        features: int = 16,
        patches: int = 120_000_000,
        threshold: float = 0.025,
    ) -> list[srflow.Layer]:
        """Run EM over the cells of a hash, then fit everything through overlap-add.

        Parameters
        ----------
        data : TrainingSet
        regressors : int
            At most; little data gets fewer.
        features : int
        patches : int
            The length of the joint fit.
        threshold : float
            Patches with less activity, as a share of the contrast, get one linear filter in place
            of a regressor. It is not used where the small images are noisy or real.
        """
        from srflow_jor.training import train_layers

        return train_layers(self, data, 1, regressors, features, patches, threshold)
