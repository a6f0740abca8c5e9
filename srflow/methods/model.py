"""What training yields and upscaling needs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from srflow.errors import ModelError
from srflow.kernels.pixels import MAX_MODEL_SCALE
from srflow.kernels.projection import PATCH
from srflow.stages import FilterBank
from srflow.stages.regressors import Rounded

MODEL_SCALES = range(2, MAX_MODEL_SCALE + 1)


class _Regressors:
    """A field that reads as floats. Of a file's many layers, only those in use pay for them."""

    def __get__(self, layer: "Layer | None", owner: type) -> NDArray[np.float32] | None:
        held = layer.held if layer else None
        return held.floats() if isinstance(held, Rounded) else held

    def __set__(self, layer: "Layer", value: NDArray[np.float32] | Rounded | None) -> None:
        vars(layer)["held"] = value


@dataclass(frozen=True, eq=False)
class Layer:
    """One round of features, selection and projection. A cascade has several.

    Attributes
    ----------
    bank : FilterBank, optional
        A layer whose bank reads the estimate adds to it.
    regressors : (count, d, 9 * channels) float32, optional
        From the first d features to a patch. Stored as int8 with a scale for each row.
    arrays : mapping of str to ndarray
        Whatever else the method needs, such as its selector's tables. Stored as they are.
    held : ndarray or Rounded, optional
        The regressors in the form in which they were given.
    """

    bank: FilterBank | None = None
    regressors: _Regressors = _Regressors()
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    held: NDArray[np.float32] | Rounded | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if self.held is None:
            return
        shape = self.held.shape
        if len(shape) != 3 or 0 in shape or shape[2] % PATCH**2:
            raise ModelError(f"regressors must be of shape (count, d, 9 * channels), not {shape}")
        if self.bank is not None and shape[1] > self.bank.depth:
            raise ModelError(f"the regressors take {shape[1]} of only {self.bank.depth} features")

    @property
    def count(self) -> int:
        """The number of regressors."""
        return 0 if self.held is None else self.held.shape[0]

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
        """Return one of `arrays`, checked, since a model file can hold anything.

        Parameters
        ----------
        name : str
        dtype : dtype
            The type to return. The stored one must be of the same kind, integer or float.
        *shape : int or None
            The length of each axis. None accepts any.

        Returns
        -------
        ndarray
            C-contiguous.
        """
        if (array := self.arrays.get(name)) is None:
            raise ModelError(f"the array {name!r} is missing")
        fits = array.ndim == len(shape) and all(
            wanted in (None, actual) for wanted, actual in zip(shape, array.shape, strict=True)
        )
        if not fits or (array.dtype.kind == "f") != (np.dtype(dtype).kind == "f"):
            raise ModelError(
                f"the array {name!r} is {array.dtype} {array.shape}, not {np.dtype(dtype)} {shape}"
            )
        return np.require(array, dtype, ["C", "ALIGNED", "WRITEABLE"])


@dataclass(frozen=True, eq=False)
class Model:
    """A trained method at one scale.

    Attributes
    ----------
    method : str
    scale : int
        2, 3 or 4. Other scales are reached by further passes and a final resize.
    layers : mapping of str to sequence of Layer
        The layers for each kind of source. The first kind serves where no other fits.
    training : mapping
        The data, settings and scores of its training, as plain values.
    """

    method: str
    scale: int
    layers: Mapping[str, Sequence[Layer]] = field(repr=False)
    training: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.scale not in MODEL_SCALES:
            raise ModelError(f"a model's scale must be 2, 3 or 4, not {self.scale}")
        if not self.layers or not all(self.layers.values()):
            raise ModelError("a model needs at least one layer")
        for layers in self.layers.values():
            _check_chain(layers, self.scale)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an ``.srm`` file, whole or not at all."""
        from srflow.methods.srm import save_model

        save_model(self, path)


def _check_chain(layers: Sequence[Layer], scale: int) -> None:
    """Check that each layer reads and adds to the channels that the one before wrote."""
    before = None
    for layer in layers:
        channels = scale**2 if layer.held is None else layer.held.shape[2] // PATCH**2
        estimate = layer.bank.estimate if layer.bank else None
        if channels < scale**2:
            raise ModelError(f"the regressors are too small for x{scale}")
        if estimate is not None and not estimate.shape[2] == channels == before:
            raise ModelError("a layer does not fit the estimate of the one before")
        before = channels
