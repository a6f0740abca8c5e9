"""A recipe's second step: thresholds, a fit on colour and artwork, and layers for pixel art."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srflow import FilterBank, Layer, Method
from srflow.engine.planes import crop_to_multiple
from srflow.training import TrainingSet, joint_fit
from srflow.training.dataset import Progress
from srflow.training.degradation import Degradation
from srflow.training.example import Example
from srflow_jor.borders import LearningTree
from srflow_jor.linear import linear_layer, refining
from srflow_jor.training import train_layers
from srflow_models.artwork import hard_edged

_SETTLING_PATCHES = 6_000_000
_HARD_PICTURES, _HARD_SIDE = 120, 96


@dataclass(frozen=True)
class Tuning:
    """What to do with the layers of one kind of source.

    Attributes
    ----------
    thresholds : tuple of float
        One for each layer.
    patches, pace
        Of a further `joint_fit`, if any.
    linear : bool
        Whether to put a linear layer before a single layer.
    """

    thresholds: tuple[float, ...]
    patches: int = 0
    pace: float = 1.0
    linear: bool = False

    def apply(self, method: Method, start: Sequence[Layer], data: TrainingSet) -> list[Layer]:
        """Return the tuned layers."""
        pairs = zip(start, self.thresholds, strict=True)
        layers = [dataclasses.replace(layer, threshold=threshold) for layer, threshold in pairs]
        fit = functools.partial(joint_fit, method, data=data)
        if self.linear:
            [layer] = layers
            assert isinstance(layer.bank, FilterBank)
            refined = dataclasses.replace(layer, bank=refining(layer.bank, data.scale))
            linear = linear_layer(data, layer.threshold)
            # The regressors give up the linear layer's share before their filters may move.
            layers = [linear, fit([linear, refined], patches=_SETTLING_PATCHES)[1]]
        if not self.patches:
            return layers
        return fit(
            layers, patches=self.patches, pace=self.pace, filters=True, selector_fit=LearningTree
        )


def hard_edged_layers(
    method: Method, photographs: Sequence[Example], scale: int, threads: int, progress: Progress
) -> list[Layer]:
    """Train the layers for pixel art, codes and bilevel scans, whose pixels keep their values."""
    rng = np.random.default_rng(0)
    pairs = (hard_edged(rng, _HARD_SIDE, scale) for _ in range(_HARD_PICTURES))
    examples = [Example(high, low=low) for high, low in pairs]
    for photograph in photographs[:: len(photographs) * 4 // _HARD_PICTURES]:  # As on a screen.
        high = crop_to_multiple(photograph.high, scale)[: _HARD_SIDE * scale, : _HARD_SIDE * scale]
        low = Degradation("box").apply(high[None], scale, photograph.step, rng)[0]
        examples.append(Example(high, low=low))
    data = TrainingSet(examples, scale, {Degradation(): 1}, threads=threads, progress=progress)
    return train_layers(method, data, count=2, regressors=128, features=16, patches=15_000_000)
