"""A recipe's second step: thresholds, a fit on colour and artwork, and layers for pixel art."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow import FilterBank, Layer, Method, Stage
from srflow.engine.planes import crop_to_multiple
from srflow.training import Crops, Patches, TrainingSet
from srflow.training.dataset import Progress
from srflow.training.degradation import Degradation
from srflow.training.example import Example
from srflow_jor.layers import stages_of
from srflow_jor.linear import linear_layer, refining
from srflow_jor.training import final_fit, next_layer, train_layers
from srflow_models.artwork import hard_edged

_SAMPLES = 200_000
_MARGIN = 16
_FEATURES = 32

#: Taps beyond these squared distances cost a quarter of the filters' time, and gain 0.01 dB.
_FIRST_REACH, _LATER_REACH = 10, 4

_HARD_PICTURES, _HARD_SIDE = 120, 96


@dataclass(frozen=True)
class Tuning:
    """What to do with the layers of one kind of source.

    Attributes
    ----------
    thresholds : tuple of float
        One for each layer. The last serves for the rest, and the first for the linear layer too.
    patches, lr_scale
        If given, a linear layer goes first, and all layers are fitted again by `final_fit`.
    margin : float
        Multiplies the thresholds after that fit. Training takes the contrast to be the full range,
        and most images have less, so their layers see fainter patches.
    added : int
        How many layers to add before that fit.
    narrow : bool
        Whether the filters lose their outermost taps before that fit.
    """

    thresholds: tuple[float, ...]
    patches: int = 0
    lr_scale: float = 0.2
    margin: float = 1.0
    added: int = 0
    narrow: bool = False

    def apply(self, method: Method, start: Sequence[Layer], data: TrainingSet) -> list[Layer]:
        """Return the tuned layers."""
        if not self.patches:
            return self._with_thresholds(start)
        layers = [dataclasses.replace(layer, integers=False) for layer in start]
        if layers[0].count:
            linear = linear_layer(data, self.thresholds[0])
            layers[:1] = linear, _after(method.stages(linear, data.scale), layers[0], data)
        layers[1:] = self._with_thresholds(layers[1:])
        for _ in range(self.added):
            layers.append(next_layer(method, data, layers, layers[-1].count, _FEATURES))
        layers[1:] = self._with_thresholds(layers[1:])
        for place in range(1, len(layers)) if self.narrow else ():
            before = stages_of(method, layers[:place], data.scale)
            reach = _FIRST_REACH if place == 1 else _LATER_REACH
            layers[place] = _narrowed(before, layers[place], data, reach)
        layers = final_fit(method, layers, data, self.patches, self.lr_scale)
        return [
            dataclasses.replace(each, threshold=each.threshold * self.margin) for each in layers
        ]

    def _with_thresholds(self, layers: Sequence[Layer]) -> list[Layer]:
        thresholds = itertools.chain(self.thresholds, itertools.repeat(self.thresholds[-1]))
        pairs = zip(layers, thresholds, strict=False)
        return [dataclasses.replace(layer, threshold=threshold) for layer, threshold in pairs]


@dataclass(frozen=True)
class Refit:
    """How a restorer's layers for one kind of damage come from layers that were trained before.

    Attributes
    ----------
    start : str
        The kind of those layers, as they stand after any earlier refits.
    damage : str, optional
        If given, they are fitted again to this one of `DAMAGES`, by `final_fit`.
    patches, lr_scale
        For that fit.
    threshold : float
        For all of them, after any fit.
    """

    start: str
    damage: str | None = None
    patches: int = 0
    lr_scale: float = 0.35
    threshold: float = 0.0

    def apply(
        self, method: Method, start: Sequence[Layer], crops: Callable[[str], TrainingSet]
    ) -> list[Layer]:
        """Return the final layers. `crops` gives the data for a kind of damage."""
        if self.damage:
            start = final_fit(method, start, crops(self.damage), self.patches, self.lr_scale)
        return [dataclasses.replace(layer, threshold=self.threshold) for layer in start]


def _narrowed(before: Sequence[Stage], layer: Layer, data: TrainingSet, reach: int) -> Layer:
    """Return a layer whose filters end at a squared distance, and otherwise do much the same."""
    bank = layer.bank
    assert isinstance(bank, FilterBank)
    assert bank.estimate is not None
    offsets = (np.arange(len(bank.luma)) - len(bank.luma) // 2) ** 2
    squares = np.add.outer(offsets, offsets)
    kept = np.concatenate([(squares > 0) & (squares <= reach), bank.estimate.any(axis=3)], None)
    taps, shapes = (
        np.eye(len(kept), dtype=np.float32)[:, kept],
        (squares.shape, bank.estimate.shape[:3]),
    )

    def bank_of(filters: NDArray[Any]) -> FilterBank:
        parts = zip(np.split(filters.astype(np.float32), [squares.size]), shapes, strict=True)
        return FilterBank(*(part.reshape(*shape, -1) for part, shape in parts))

    def responses(crops: Crops) -> Patches:
        inputs, wanted = (
            crops.patches(each, after=before).features for each in (bank_of(taps), bank)
        )
        return Patches(inputs, wanted).normalised(layer.threshold)

    patches = Patches.join(data.map_crops(responses, _SAMPLES, _MARGIN))
    weights, *_ = np.linalg.lstsq(patches.features.astype(float), patches.targets)
    return dataclasses.replace(layer, bank=bank_of(taps @ weights))


def _after(linear: Sequence[Stage], layer: Layer, data: TrainingSet) -> Layer:
    """Return a first layer that leaves to the `linear` stages what they already predict."""
    bank, regressors = layer.bank, layer.regressors
    assert isinstance(bank, FilterBank)
    assert regressors is not None

    def predicted(crops: Crops) -> Patches:
        whole, rest = crops.patches(bank), crops.patches(bank, after=linear)
        return Patches(whole.features, whole.targets - rest.targets)

    patches = Patches.join(data.map_crops(predicted, _SAMPLES, len(bank.luma)))
    share, *_ = np.linalg.lstsq(patches.features, patches.targets)
    return dataclasses.replace(
        layer, bank=refining(bank, data.scale), regressors=regressors - share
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
    return train_layers(method, data, count=2, regressors=128, features=16, patches=40_000_000)
