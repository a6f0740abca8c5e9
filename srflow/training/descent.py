"""How the joint fit moves one layer: its regressors and, if asked, its filters.

A *pull* is minus the gradient of the error.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from srflow.errors import PluginError
from srflow.kernels import adjoints
from srflow.kernels.buffers import aligned_copy, aligned_empty
from srflow.methods.model import Layer
from srflow.stages import Features, Projection, Selection, Selector, Stage, Tile
from srflow.stages.base import trim
from srflow.stages.features import Window, apply_windows
from srflow.stages.regressors import from_registers, in_registers
from srflow.training.dataset import Patches
from srflow.training.filters import FilterFit
from srflow.training.ridge import Moments

#: A step's crops are cut into this many parts, however many threads there are.
PARTS = 4

_RATE = 0.1  # Of a Newton step. The noise of fresh crops allows no more.
_INERTIA = 0.9
_MOST_ENERGY = 20  # Times the median regressor's.
_DAMPING = 0.15  # The share of the mean X'X that steadies regressors with few patches.


@dataclass(frozen=True)
class Record:
    """A forward pass over some crops: their luma with its margin, and each stage's tile."""

    luma: NDArray[np.float32]
    margin: int
    tiles: dict[Stage, Tile]


class SelectorFit(Selector, Protocol):
    """A selector that learns during the joint fit, by moving the borders between its choices."""

    def pull_back(
        self,
        part: int,
        features: NDArray[np.float32],
        advantage: Callable[[NDArray[np.int32]], NDArray[np.float32]],
        pull: NDArray[np.float32],
    ) -> None:
        """Note what one of a step's `PARTS` parts teaches. Parts run on several threads.

        Parameters
        ----------
        part : int
        features : (n, d) float32
        advantage : callable
            Takes other choices ``(n, k)``, and returns ``(n,)`` by how much each patch's would
            lower the error.
        pull : (n, d) float32
            The pull on the features, to which it adds its own.
        """

    def step(self, pace: float) -> None:
        """Move, by `pace` (from 0 to 1) times its own step size."""

    def arrays(self) -> Mapping[str, NDArray[Any]]:
        """Return what the layer should store."""


class LayerFit:
    """A layer whose stages are being trained.

    Parameters
    ----------
    layer : Layer
    stages : sequence of Stage
        Those that its method builds for it. They are changed in place.
    filters : bool
        Whether the filters learn.
    selector : SelectorFit, optional
        Takes the place of the method's selector.
    """

    def __init__(
        self, layer: Layer, stages: Sequence[Stage], *, filters: bool, selector: SelectorFit | None
    ) -> None:
        match stages:
            case [Features() as features, Selection() as selection, Projection() as projection]:
                self.layer, self.features, self.projection = layer, features, projection
            case _:
                raise PluginError("the joint fit needs the stages Features, Selection, Projection")
        projection.hold_floats()
        weights, bank = projection.weights, features.bank
        self._selector, selection.selector = selector, selector or selection.selector
        self._filters = FilterFit(bank, PARTS) if filters else None
        self._pulls_features = filters or selector or bank.estimate is not None
        if self._pulls_features and weights.shape[2] % adjoints.FEATURE_BLOCK:
            raise PluginError("to fit more than one layer's regressors, their d must divide by 8")
        self._pulls = aligned_empty((PARTS, *weights.shape), np.float32)
        self._velocity = aligned_copy(np.zeros_like(weights))
        self._used_lanes = in_registers(np.ones((1, 1, 9 * projection.channels), np.float32))[0]
        self._inverses = np.empty(0, np.float32)
        self._energies, self._limit = np.zeros(weights.shape[:2]), math.inf

    def curvature(self, record: Record, emphasis: NDArray[np.float32]) -> list[NDArray[Any]]:
        """Return what `calibrate` needs of one part, whose crops have the weights `emphasis`."""
        tile, (count, _, used) = record.tiles[self.projection], self.projection.weights.shape[:3]
        roots = np.sqrt(emphasis)
        features = (tile["features"] * roots).reshape(-1, tile["features"].shape[3])
        patches = Patches(features[:, :used], features[:, :0])
        sums = [Moments.of(patches, tile["choices"], count).xx]
        if self._filters:
            sums.append(self._filters.curvature(self._sources(record), roots))
        return sums

    def calibrate(self, sums: Sequence[NDArray[Any]]) -> None:
        """Set the preconditioners, from the `curvature` of an average step."""
        mean = sums[0].mean(axis=0)
        floor = (1e-9 * np.trace(mean) + 1e-30) * np.eye(len(mean))
        self._inverses = np.linalg.inv(sums[0] + _DAMPING * mean + floor).astype(np.float32)
        if self._filters:
            self._filters.calibrate(sums[1])

    def pull_back(self, part: int, record: Record, error: NDArray[Any]) -> NDArray[Any] | None:
        """Note a part's pull on this layer. Return its pull on the estimate before, if any."""
        projection, tile = self.projection, record.tiles[self.projection]
        features, choices = tile["features"], tile["choices"]
        planes, rows, columns, depth = features.shape
        residual, inner = projection.canvas(planes, rows, columns, tile)
        inner[..., : error.shape[3]] = error

        def patches(chosen: NDArray[np.int32]) -> tuple[Any, Any, Any, int]:
            ends, order = projection.sort(chosen.reshape(choices.shape), depth, tile)
            return residual, ends, order, (columns + 2) * projection.channels

        def advantage(others: NDArray[np.int32]) -> NDArray[np.float32]:
            change = np.negative(pull, out=tile.empty(pull.shape, np.float32))
            adjoints.pull_features(projection.weights, share, *patches(others), change)
            return np.asarray(np.einsum("nyxd,nyxd->nyx", features, change)).ravel()

        own, share = patches(choices), projection.share(choices)
        adjoints.pull_regressors(features, *own, self._pulls[part])
        if not self._pulls_features:
            return None
        pull = tile.empty(features.shape, np.float32)
        pull.fill(0)
        adjoints.pull_features(projection.weights, share, *own, pull)
        if self._selector:
            rows_of = (-1, depth)
            self._selector.pull_back(
                part, features.reshape(rows_of), advantage, pull.reshape(rows_of)
            )
        if self._filters:
            self._filters.pull_back(part, self._sources(record), pull)
        if (filters := self.features.bank.estimate) is None:
            return None
        earlier = convolve(pull, filters, tile)
        trim(earlier, len(filters) // 2 + 1)[...] += inner
        return earlier

    def step_regressors(self, part: int, pace: float) -> None:
        """Move one part's share of the regressors."""
        weights = self.projection.weights
        first, stop = (len(weights) * i // PARTS for i in (part, part + 1))
        rates = self._used_lanes * np.float32(pace * _RATE * (1 - _INERTIA))
        moves = self._pulls, self._inverses, rates, np.float32(_INERTIA), self._limit
        adjoints.descend(*moves, first, stop, self._velocity, weights, self._energies)

    def restrain(self) -> None:
        """Keep the next step of any regressor within a multiple of the typical one."""
        if self._energies.any():
            self._limit = _MOST_ENERGY * float(np.median(self._energies[self._energies != 0]))

    def step_features(self, pace: float) -> None:
        """Move the filters and the selector, if they learn."""
        if self._filters:
            self.features.use(self._filters.step(pace))
        if self._selector:
            self._selector.step(pace)

    def result(self) -> Layer:
        """Return the layer as it now is."""
        regressors = from_registers(self.projection.weights, self.projection.channels)
        arrays = self._selector.arrays() if self._selector else self.layer.arrays
        return Layer(self.features.bank, regressors, arrays)

    def _sources(self, record: Record) -> list[NDArray[np.float32]]:
        """Return what the filters were applied to: the luma, then any estimate."""
        tile = record.tiles[self.features]
        unused = record.margin + tile.rows.start - self.features.reads["gradients"]
        luma = trim(record.luma, unused)[..., None]
        return [luma, tile["detail"]] if "detail" in tile.fields else [luma]


def convolve(pull: NDArray[Any], filters: NDArray[Any], tile: Tile) -> NDArray[np.float32]:
    """Send the pull on the features back through ``(size, size, channels, d)`` filters."""
    planes, rows, columns, depth = pull.shape
    border = len(filters) - 1
    padded = tile.empty((planes, rows + 2 * border, columns + 2 * border, depth), np.float32)
    padded.fill(0)
    trim(padded, border)[...] = pull
    window = Window(filters[::-1, ::-1].swapaxes(2, 3))
    grown = Tile({}, range(rows + border), range(columns + border), tile.empty)
    return apply_windows([(window, padded)], grown)
