"""The method ``cascade``: layers of ``jor``, each of which refines the estimate of the last."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

import srflow
from srflow.stages import LUMA_WEIGHTS, Colours, ConstrainCoefficients, StartRestoring, as_colours
from srflow_jor.blending import blended
from srflow_jor.fast import FastJor

if TYPE_CHECKING:
    from srflow.training import TrainingSet

#: Of ``jor``'s restorer in a heavily compressed JPEG. It gains 0.03 dB.
_JOR_SHARE = 0.25


def _restoring(method: srflow.Method, kind: str) -> list[srflow.Stage]:
    return [StartRestoring(), *method.layer_stages(method.shipped(1), kind)]


def _primaries(saturation: float) -> Colours:
    """Return red, green and blue at a multiple of their saturation, and with more contrast.

    Each is selected for by itself, so the luma is the mean of three estimates, and gains 0.15 dB.
    Saturation keeps their disagreement out of the chroma. More contrast means fewer skips.
    """
    return as_colours(1.75 * (saturation * np.eye(3) + (1 - saturation) * LUMA_WEIGHTS))


class Cascade(FastJor):
    """Several rounds of selection and projection. The best pictures, above FSRCNN's quality."""

    name = "cascade"
    colours = _primaries(saturation=2)
    jpeg_colours = srflow.Method.jpeg_colours

    def enlarge(self, model: srflow.Model, given: srflow.PassInput) -> Sequence[srflow.Stage]:
        """Saturate artwork less, or the edges between its strong colours would fray."""
        if given.artwork and model.colours == self.colours:
            model = dataclasses.replace(model, colours=_primaries(saturation=1.3))
        return super().enlarge(model, given)

    def restore(self, kind: str) -> Sequence[srflow.Stage]:
        """Take more care over a JPEG than ``jor`` does, and most over a heavily compressed one."""
        if kind == "noise":
            return super().restore(kind)
        chain = _restoring(self, kind)
        if kind == "jpeg-heavy":
            chain = blended(chain, _restoring(srflow.get_method(FastJor.name), kind), _JOR_SHARE)
        return [*chain, ConstrainCoefficients(unclipping=4 if kind == "jpeg-heavy" else 2)]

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
