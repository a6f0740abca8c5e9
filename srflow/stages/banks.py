"""Banks of linear filters, which describe the neighbourhood of a pixel by its features."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from srflow.errors import ModelError
from srflow.kernels.restoration import CHANNELS

#: For each field that a bank reads, its ``(size, size, channels, d)`` float32 filters.
Filters = Mapping[str, NDArray[np.float32]]


class Bank(ABC):
    """Filters on one or two fields, whose responses are summed.

    Attributes
    ----------
    estimate_field : str
        The field that a layer with this bank writes. If the bank reads it, the layer adds to it.
    offset_channels : tuple of int
        The channels of its fields that move with the image's offset. A filter's taps on each of
        them sum to zero, and training keeps that so.
    """

    estimate_field: ClassVar[str]
    offset_channels: ClassVar[tuple[int, ...]] = ()

    @property
    @abstractmethod
    def filters(self) -> Filters:
        """The filters, as they are applied. A tap that is zero in all of them costs nothing."""

    @classmethod
    @abstractmethod
    def of(cls, filters: Filters) -> Self:
        """Return the bank that has these `filters`."""

    @property
    @abstractmethod
    def depth(self) -> int:
        """The number of features, d."""


@dataclass(frozen=True, eq=False)
class FilterBank(Bank):
    """Linear filters from the window around a low-resolution pixel to its features.

    Attributes
    ----------
    luma : (size, size, d) float32
        Applied to each pixel's difference from the middle one, so the features ignore an offset.
        The size is odd. A tap that is zero in all filters, as is each beyond it, costs nothing.
    estimate : (size, size, channels, d) float32, optional
        In a cascade, filters on the detail that the layers before have found. Their size is odd
        and may differ from that of `luma`.
    """

    estimate_field = "detail"

    luma: NDArray[np.float32]
    estimate: NDArray[np.float32] | None = None

    def __post_init__(self) -> None:
        _check(self.luma, 3, self.depth)
        _check(self.estimate, 4, self.depth)

    @property
    def filters(self) -> Filters:
        """Those on ``gradients``, and any on ``detail``."""
        on_detail = {} if self.estimate is None else {"detail": self.estimate}
        return {"gradients": _on_gradients(self.luma), **on_detail}

    @classmethod
    def of(cls, filters: Filters) -> Self:
        """Return the bank that has these `filters`."""
        across, down = np.moveaxis(filters["gradients"], 2, 0)
        luma = -np.diff(across, axis=1, prepend=0) - np.diff(down, axis=0, prepend=0)
        return cls(luma.astype(np.float32), filters.get("detail"))

    @property
    def depth(self) -> int:
        """The number of features, d."""
        return int(self.luma.shape[-1])


@dataclass(frozen=True, eq=False)
class ColourBank(Bank):
    """The filters of a layer that restores an image at its own size, all colours at once.

    Attributes
    ----------
    restored : (size, size, 5, d) float32
        On the image as the layers before have left it.
    noisy : (size, size, 5, d) float32, optional
        On the image as it came.
    """

    estimate_field = "restored"
    offset_channels = (0, 1, 2)

    restored: NDArray[np.float32]
    noisy: NDArray[np.float32] | None = None

    def __post_init__(self) -> None:
        for filters in self.filters.values():
            _check(filters, 4, self.depth)
            if filters.shape[2] != CHANNELS:
                raise ModelError(f"colour filters take {CHANNELS} channels")

    @property
    def filters(self) -> Filters:
        """Those on ``restored``, and any on ``noisy``."""
        return {"restored": self.restored, **({} if self.noisy is None else {"noisy": self.noisy})}

    @classmethod
    def of(cls, filters: Filters) -> Self:
        """Return the bank that has these `filters`."""
        return cls(**filters)

    @property
    def depth(self) -> int:
        """The number of features, d."""
        return int(self.restored.shape[-1])


def _check(filters: NDArray[Any] | None, axes: int, depth: int) -> None:
    if filters is None:
        return
    shape = filters.shape
    if len(shape) != axes or shape[0] != shape[1] or shape[0] % 2 == 0 or 0 in shape:
        raise ModelError(f"filters must be square and of odd size, not of shape {shape}")
    if shape[-1] != depth:
        raise ModelError("the filters on the image and on the estimate differ in number")


def _on_gradients(filters: NDArray[Any]) -> NDArray[np.float32]:
    """Turn ``(size, size, d)`` filters on differences from the middle into ones on gradients.

    A pixel's difference from the middle is the sum of the gradients along the way: down the middle
    column, then along its row. So a gradient's weight is that of all the pixels beyond it.
    """

    def beyond(weights: NDArray[Any]) -> NDArray[Any]:
        middle = len(weights) // 2
        before = -np.cumsum(weights[:middle], axis=0)
        after = np.cumsum(weights[:middle:-1], axis=0)[::-1]
        return np.concatenate([before, after, np.zeros_like(weights[:1])])

    result = np.zeros((*filters.shape[:2], 2, filters.shape[2]), np.float32)
    result[:, :, 0] = beyond(filters.swapaxes(0, 1).astype(np.float64)).swapaxes(0, 1)
    result[:, len(filters) // 2, 1] = beyond(filters.sum(axis=1, dtype=np.float64))
    return result
