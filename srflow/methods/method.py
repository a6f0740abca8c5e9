"""What a plugin provides: a way to train, and a way to use what was trained."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from srflow.errors import ModelError, PluginError, UsageError
from srflow.methods.model import MODEL_SCALES, Layer, Model
from srflow.methods.srm import load_model
from srflow.stages import Features, Projection, Selection, Selector, Stage

if TYPE_CHECKING:
    from srflow.training import TrainingSet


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
        The folder of the shipped models, each named like ``jor_x2.srm``.
    needs_range : bool
        Whether selection depends on contrast. Features are then scaled so that white is 1, as
        they are in training.
    needs_model : bool
        False only for bicubic, which adds no detail.
    """

    name: str
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    models: Path | None = None
    needs_range: bool = False
    needs_model: bool = True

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
        if layer.bank is None or layer.held is None:
            raise ModelError("a layer lacks its filter bank or its regressors")
        return [
            Features(layer.bank),
            Selection(self.load(layer), layer.count),
            Projection(layer.held, refines=layer.bank.estimate is not None),
        ]

    def model_path(self, scale: int) -> Path | None:
        """Return where the shipped model of a scale would be."""
        return self.models / f"{self.name}_x{scale}.srm" if self.models else None

    @functools.cached_property
    def shipped_scales(self) -> tuple[int, ...]:
        """The scales that have a shipped model."""
        return tuple(s for s in MODEL_SCALES if (path := self.model_path(s)) and path.is_file())

    def shipped(self, scale: int) -> Model:
        """Return the shipped model of one of `shipped_scales`."""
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


class BicubicMethod(Method):
    """Plain bicubic interpolation, exactly as in MATLAB. The baseline of every table."""

    name = "bicubic"
    needs_model = False


@functools.cache
def _load_shipped(method: Method, scale: int) -> Model:
    if (path := method.model_path(scale)) is None:
        raise ModelError(f"the method {method.name!r} ships no model")
    model = load_model(path)  # Related methods may share a file.
    return Model(method.name, model.scale, model.layers, model.training)
