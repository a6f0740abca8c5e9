"""The joint fit: minimise the error of the assembled image rather than that of each patch.

The output is the mean of nine overlapping patches, so patches can make up for each other. With
the selection as it is, the image's error is still least squares in all regressors at once. Each
step runs the pipeline on fresh crops and sends their error back through it.
"""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.buffers import Workspace
from srflow.errors import TrainingError
from srflow.method import Method
from srflow.model import Layer
from srflow.pipeline import Pipeline
from srflow.stages import Gradients, Stage, Tile
from srflow.training.dataset import TrainingSet
from srflow.training.descent import PARTS, LayerFit, Record, SelectorFit

_CROPS = 12
_CROP_SIZE = 44
_WARM_UP = 20
_CALIBRATION_STEPS = 4

#: Errors below this root mean square are mostly rounding, and earn a crop no further weight.
_ERROR_FLOOR = 1 / 255


def joint_fit(
    method: Method,
    layers: Sequence[Layer],
    data: TrainingSet,
    *,
    patches: int = 100_000_000,
    filters: bool = False,
    selector_fit: Callable[[Layer], SelectorFit] | None = None,
    pace: float = 1.0,
) -> list[Layer]:
    """Fit the regressors of all layers together, through overlap-add. It gains about 0.3 dB.

    Parameters
    ----------
    method : Method
        Builds the layers' stages, with any selector.
    layers : sequence of Layer
        The start. Their regressors may be zero.
    data : TrainingSet
    patches : int
        How many to train on. The time is in proportion.
    filters : bool
        Whether the filters learn too. The selector then sees its features change.
    selector_fit : callable, optional
        Makes a selector that learns too, from a layer.
    pace : float
        Multiplies all step sizes, which fall to zero over the fit.

    Returns
    -------
    list of Layer
    """
    built = [method.stages(layer, data.scale) for layer in layers]
    learners = [
        LayerFit(
            layer, stages, filters=filters, selector=selector_fit(layer) if selector_fit else None
        )
        for layer, stages in zip(layers, built, strict=True)
    ]
    fit = _JointFit(data, learners, [stage for stages in built for stage in stages])
    steps = max(patches // (PARTS * _CROPS * _CROP_SIZE**2), 1)
    with ThreadPoolExecutor(data.threads) as pool:
        for step in range(steps):
            if step in (0, 20, 60, 200) or step % 500 == 0:  # The features drift, fast at first.
                fit.calibrate(pool)
            list(pool.map(fit.pull, range(PARTS), data.rng.spawn(PARTS)))
            now = pace * min((step + 1) / _WARM_UP, 1) * (1 - step / steps)
            list(pool.map(functools.partial(fit.step, now), range(PARTS)))
            for learner in learners:
                learner.step_features(now)
                if len(learners) > 1:  # Later layers would amplify the jolt of an unusual crop.
                    learner.restrain()
            data.progress("Joint fit", step + 1, steps)
    return [learner.result() for learner in learners]


class _JointFit:
    def __init__(self, data: TrainingSet, layers: list[LayerFit], stages: list[Stage]) -> None:
        self.data, self.layers = data, layers
        self._pipeline = Pipeline([Gradients(), *stages], source="luma")
        self._idle_workspaces = [Workspace() for _ in range(PARTS)]
        data.prepare()

    def calibrate(self, pool: ThreadPoolExecutor) -> None:
        def curvatures(rng: np.random.Generator) -> list[list[NDArray[Any]]]:
            record, _, emphasis = self._forward(rng, Workspace())
            return [layer.curvature(record, emphasis) for layer in self.layers]

        parts = pool.map(curvatures, self.data.rng.spawn(PARTS * _CALIBRATION_STEPS))
        for layer, each in zip(self.layers, zip(*parts, strict=True), strict=True):
            layer.calibrate([np.mean(terms, axis=0) * PARTS for terms in zip(*each, strict=True)])

    def pull(self, part: int, rng: np.random.Generator) -> None:
        workspace = self._idle_workspaces.pop()
        record, error, emphasis = self._forward(rng, workspace)
        pull: NDArray[Any] | None = error * emphasis
        for layer in reversed(self.layers):
            if pull is None:
                raise ValueError("every layer but the first must read the estimate")
            pull = layer.pull_back(part, record, pull)
        self._idle_workspaces.append(workspace)

    def step(self, pace: float, part: int) -> None:
        for layer in self.layers:
            layer.step_regressors(part, pace)

    def _forward(
        self, rng: np.random.Generator, workspace: Workspace
    ) -> tuple[Record, NDArray[np.float32], NDArray[np.float32]]:
        """Return a pass over fresh crops, their error, and each one's weight ``(n, 1, 1, 1)``."""
        crops = self.data.crops(_CROPS, _CROP_SIZE, self._pipeline.halo, rng)
        record, core = Record(crops.low, crops.margin, {}), range(_CROP_SIZE)

        def keep(stage: Stage, tile: Tile, result: NDArray[Any]) -> None:
            record.tiles[stage] = tile

        detail = self._pipeline.run(crops.low, core, core, workspace=workspace, observe=keep)
        error = crops.missing - detail[..., : crops.missing.shape[3]]
        # PSNR is a mean of logarithms, so a smooth image counts as much as a rough one.
        squares = np.einsum("nyxc,nyxc->n", error, error) / np.float32(error[0].size)
        if not np.isfinite(squares).all():
            raise TrainingError("the joint fit diverged; try fewer layers or regressors")
        return record, error, (squares + np.float32(_ERROR_FLOOR**2))[:, None, None, None] ** -0.5
