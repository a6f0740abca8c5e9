"""What a plugin provides: a way to train, and a way to use what was trained."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import threading
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from srflow.errors import ModelError, PluginError, UsageError
from srflow.methods.model import MODEL_SCALES, Layer, Model
from srflow.methods.srm import load_model
from srflow.stages import (
    Activity,
    Bicubic,
    ColourMerge,
    ColourSplit,
    ConstrainCoefficients,
    Convolution,
    Features,
    Gradients,
    KeepFlat,
    Projection,
    Selection,
    Selector,
    SmoothSkipped,
    Stage,
    StartRestoring,
)
from srflow.stages.colour import YCBCR, Colours, as_colours

if TYPE_CHECKING:
    from srflow.training import TrainingSet

#: That of quality 91.5. Constraining finer luma gains under 0.005 dB after a small restorer.
_FINE_STEP = 10

_built: weakref.WeakKeyDictionary[Layer, dict[Method, Sequence[Stage]]] = (
    weakref.WeakKeyDictionary()
)
_building = threading.Lock()


@dataclasses.dataclass(frozen=True)
class PassInput:
    """What `Method.enlarge` knows about the field ``image``.

    Attributes
    ----------
    rgb : bool
        Whether its first three bands are red, green and blue.
    gain : float
        Brings its values into the range that the layers work in.
    opaque : float, optional
        The largest alpha, if its last band is alpha.
    source_kind : str
        Whose layers to use.
    artwork : bool
        Whether it has backgrounds of exactly one colour, which should stay so.
    compressed : bool
        Whether it was restored from a JPEG, which leaves little detail in the chroma.
    base : str
        The field to interpolate. It is ``image`` with any grain that is to stay.
    """

    rgb: bool
    gain: float
    opaque: float | None
    source_kind: str = "clean"
    artwork: bool = False
    compressed: bool = False
    base: str = "image"


class Method:
    """A way of upscaling. Subclass it, set `name`, and define `train` and `load`.

    The first line of the subclass's docstring is shown by ``srflow methods``.

    Attributes
    ----------
    name : str
        As given to ``--method``.
    presets : mapping
        Named sets of values for the keyword arguments of `train`.
    models : Path, optional
        The folder of the shipped models, each named like ``jor_x2.srm``. A restorer is ``_x1``.
    needs_range : bool
        Whether selection depends on contrast. Features are then scaled so that white is 1, as
        they are in training.
    needs_model : bool
        False only for interpolation, which adds no detail.
    colours : (3, 3) nested tuple of float
        The `Model.colours` of the models that it trains.
    jpeg_colours : (3, 3) nested tuple of float
        Takes the place of a model's colours in a restored JPEG.
    threshold : float
        The `Layer.threshold` of the layers that it trains, unless `train` sets one.
    """

    name: str
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    models: Path | None = None
    needs_range: bool = False
    needs_model: bool = True
    colours: Colours = as_colours(YCBCR * [[1], [2], [2]])  # Doubling chroma skips less of it.
    jpeg_colours: Colours = as_colours(YCBCR)  # Nearly all of a JPEG's chroma is then skipped.
    threshold: float = 0.008

    def train(self, data: TrainingSet) -> Sequence[Layer]:
        """Learn from a training set.

        Add keyword arguments with defaults: they become the method's ``--set`` options.

        Parameters
        ----------
        data : TrainingSet

        Returns
        -------
        sequence of Layer
        """
        raise UsageError(f"the method {self.name!r} cannot be trained")

    def load(self, layer: Layer) -> Selector:
        """Build the selector of a layer. Take its arrays through `Layer.array`."""
        raise PluginError(f"{type(self).__name__} must define load() or stages()")

    def stages(self, layer: Layer, scale: int) -> Sequence[Stage]:
        """Return the stages that lead from ``luma`` or ``gradients`` to ``detail``.

        Override this for a method that does not select among stored regressors.
        """
        if layer.bank and layer.bank.depth == scale**2 and layer.stored_regressors is None:
            return [Convolution(layer.bank)]
        if layer.bank is None or layer.stored_regressors is None:
            raise ModelError("a layer lacks its filter bank or its regressors")
        field = layer.bank.estimate_field
        features = Features(layer.bank, layer.threshold)
        return [
            features,
            Selection(self.load(layer), layer.count),
            Projection(
                layer.stored_regressors,
                refines=field in features.reads,
                writes=field,
                integers=layer.integers,
            ),
        ]

    def enlarge(self, model: Model, given: PassInput) -> Sequence[Stage]:
        """Return one whole pass: the stages from ``image`` to an ``image`` of the model's scale.

        Override this to mix colours, interpolate or add the detail in a way of your own.
        """
        colours = self.jpeg_colours if model.colours and given.compressed else model.colours
        mixing: dict[str, Any] = {"rgb": given.rgb, "gain": given.gain, "colours": colours}
        return [
            ColourSplit(opaque=given.opaque, **mixing),
            Gradients(),
            Activity(),
            *self.layer_stages(model, given.source_kind),
            *([KeepFlat(model.scale, hard=given.source_kind == "hard")] if given.artwork else []),
            Bicubic(model.scale, reads=given.base),
            ColourMerge(model.scale, **mixing),
        ]

    def restore(self, kind: str) -> Sequence[Stage]:
        """Return the stages from ``noisy`` to ``restored``, if it has a restorer.

        `kind` is ``"noise"``, or for a JPEG ``"jpeg-fine"``, ``"jpeg"`` or ``"jpeg-heavy"``.
        """
        constraint = [] if kind == "noise" else [ConstrainCoefficients(least_luma_step=_FINE_STEP)]
        first, *others = self.layer_stages(self.shipped(1), kind)
        threshold = first.threshold if isinstance(first, Features) else 0
        start = SmoothSkipped(threshold) if threshold else StartRestoring()
        return [start, first, *others, *constraint]

    def layer_stages(self, model: Model, source_kind: str) -> list[Stage]:
        """Return the `stages` of a model's layers for a kind of source, built once and kept."""
        result: list[Stage] = []
        with _building:
            for layer in model.layers.get(source_kind) or next(iter(model.layers.values())):
                built = _built.setdefault(layer, {})
                if self not in built:
                    built[self] = self.stages(layer, model.scale)
                result += built[self]
        return result

    def model_path(self, scale: int) -> Path | None:
        """Return where the shipped model of a scale would be."""
        return self.models / f"{self.name}_x{scale}.srm" if self.models else None

    @functools.cached_property
    def shipped_scales(self) -> tuple[int, ...]:
        """The scales that have a shipped model."""
        return tuple(s for s in MODEL_SCALES if (path := self.model_path(s)) and path.is_file())

    @functools.cached_property
    def has_restorer(self) -> bool:
        """Whether it ships a model of scale 1."""
        return bool((path := self.model_path(1)) and path.is_file())

    def shipped(self, scale: int) -> Model:
        """Return the shipped model of one of `shipped_scales`, or the restorer."""
        return _load_shipped(self, scale)

    @property
    def summary(self) -> str:
        """One line on what the method is."""
        return (type(self).__doc__ or "").strip().partition("\n")[0]

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments of `train`, with their defaults."""
        parameters = inspect.signature(self.train).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}


@functools.cache
def _load_shipped(method: Method, scale: int) -> Model:
    if (path := method.model_path(scale)) is None:
        raise ModelError(f"the method {method.name!r} ships no model")
    model = load_model(path)  # Related methods may share a file.
    return dataclasses.replace(model, method=method.name)
