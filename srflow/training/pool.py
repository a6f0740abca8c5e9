"""Millions of patches in a ninth of the memory: kept as images, and cut out on demand."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.errors import TrainingError
from srflow.kernels.projection import PATCH
from srflow.stages import FilterBank
from srflow.training.dataset import Crops, Patches, Result, TrainingSet

_SHRINK = 0.98


class PatchPool:
    """A fixed set of training pairs, numbered from 0.

    Parameters
    ----------
    data : TrainingSet
    bank : FilterBank
    count : int
        How many there should be. A pyramid of few images may hold less. 0 stands for as many as
        the images hold at their own size.
    pyramid : bool
        Sample as the papers do: every patch of every image, then of copies shrunk by 0.98 again and
        again, with no flips and no rounding. Otherwise take random crops, as `TrainingSet.patches`.
    """

    def __init__(
        self, data: TrainingSet, bank: FilterBank, count: int, *, pyramid: bool = False
    ) -> None:
        self._data, self._bank = data, bank
        self._parts: list[tuple[Crops, NDArray[np.intp] | slice]] = []
        sizes = [0]
        levels = self._pyramid() if pyramid else [self._random_crops(count := count or data.size)]
        for level in levels:
            offered = [_patch_count(crops) for crops in level]
            count = count or sum(offered)
            wanted = count - sum(sizes)
            if sum(offered) < wanted:
                self._parts += [(crops, slice(None)) for crops in level]
                sizes += offered
                continue
            shares = data.rng.multivariate_hypergeometric(offered, wanted).tolist()
            for crops, size, share in zip(level, offered, shares, strict=True):
                if share:
                    self._parts.append(
                        (crops, np.sort(data.rng.choice(size, share, replace=False)))
                    )
                    sizes.append(share)
            break
        self._bounds = np.cumsum(sizes)
        if not len(self):
            raise TrainingError("there are no patches to learn from")

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def map(self, task: str, function: Callable[[Patches, slice], Result]) -> Iterator[Result]:
        """Yield ``function(patches, their numbers)`` for each part, computed on all threads."""

        def visit(part: int) -> Result:
            crops, kept = self._parts[part]
            return function(crops.patches(self._bank)[kept], slice(*self._bounds[part : part + 2]))

        return self._data.map(task, visit, range(len(self._parts)))

    def gather(
        self, task: str, function: Callable[[Patches], NDArray[Any]], width: int, dtype: Any
    ) -> NDArray[Any]:
        """Return ``(len(self), width)``: the row that `function` gives for each patch."""
        result = np.empty((len(self), width), dtype)
        for rows, values in self.map(task, lambda patches, rows: (rows, function(patches))):
            result[rows] = values
        return result

    def take(self, numbers: NDArray[np.integer] | None = None) -> Patches:
        """Return the patches of some numbers, which must ascend, or all."""
        numbers = np.arange(len(self)) if numbers is None else numbers
        widths = self._bank.depth, PATCH**2 * self._data.scale**2
        taken = Patches(*(np.empty((len(numbers), width), np.float32) for width in widths))

        def copy(patches: Patches, rows: slice) -> None:
            places = slice(*np.searchsorted(numbers, [rows.start, rows.stop]))
            part = patches[numbers[places] - rows.start]
            taken.features[places], taken.targets[places] = part.features, part.targets

        list(self.map("Sampling patches", copy))
        return taken

    def _pyramid(self) -> Iterator[Sequence[Crops]]:
        for level in itertools.count():
            images = list(self._data.whole(_SHRINK**level, rounded=False))
            yield images
            # Matched pairs cannot be shrunk, and the papers stop long before a tenth of the size.
            if _SHRINK**level < 0.1 or any(each.low is not None for each in self._data.examples):
                return

    def _random_crops(self, count: int) -> Sequence[Crops]:
        margin = len(self._bank.luma) // 2 + 1
        return list(self._data.map_crops(lambda crops: crops, count, margin))


def _patch_count(crops: Crops) -> int:
    count, rows, columns, _ = crops.missing.shape
    return int(count * max(rows - PATCH + 1, 0) * max(columns - PATCH + 1, 0))
