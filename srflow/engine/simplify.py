"""Make a list of stages cheaper without changing its result."""

import itertools
from collections.abc import Callable, Sequence

from srflow.stages import (
    Bicubic,
    ColourMerge,
    Convolution,
    Features,
    Projection,
    Quantise,
    Resample,
    Selection,
    SmoothSkipped,
    Stage,
)
from srflow.stages.sparse import SparseLayer
from srflow.stages.sweep import Sweep

#: The runs of stages that one stage can replace, longest first. A subclass may do something else,
#: so only these very classes count.
_FUSIONS: dict[tuple[type[Stage], ...], Callable[..., Stage]] = {
    (Features, Selection, Projection): SparseLayer,
    (Bicubic, ColourMerge, Quantise): Sweep,
    (Resample, ColourMerge, Quantise): Sweep,
    (Bicubic, ColourMerge): Sweep,
    (Bicubic, Quantise): lambda resample, quantise: Sweep(resample, None, quantise),
    (Resample, Quantise): lambda resample, quantise: Sweep(resample, None, quantise),
    (ColourMerge, Quantise): lambda merge, quantise: Sweep(None, merge, quantise),
}


def without_unused(stages: Sequence[Stage]) -> list[Stage]:
    """Drop the stages on which the last one does not depend."""
    used = [stages[-1]]
    for stage in reversed(stages[:-1]):
        if _is_read(stage.writes, used):
            used.insert(0, stage)
    return used


def fused(stages: Sequence[Stage]) -> list[Stage]:
    """Replace each run of `_FUSIONS` by one stage, unless a field inside it has other uses."""
    result: list[Stage] = []
    rest = list(stages)
    while rest:
        stage, count = rest[0], 1
        for classes, fuse in _FUSIONS.items():
            run, later = rest[: len(classes)], rest[len(classes) :]
            if tuple(map(type, run)) == classes and _is_closed(run, later):
                stage, count = fuse(*run), len(run)
                break
        if isinstance(stage, SparseLayer) and result and _can_refine_in_place(result[-1], stage):
            stage = SparseLayer(*stage.stages, in_place=True)
        result.append(stage)
        del rest[:count]
    return result


def _can_refine_in_place(before: Stage, layer: SparseLayer) -> bool:
    """Tell whether the field that a layer refines is a new array that no other stage reads."""
    is_fresh = type(before) in (Convolution, SmoothSkipped, SparseLayer)
    return is_fresh and before.writes == layer.writes


def _is_closed(run: Sequence[Stage], later: Sequence[Stage]) -> bool:
    """Tell whether each stage feeds the next, and later ones need only what the last writes."""
    inner = {stage.writes for stage in run} - {run[-1].writes}
    feeds = all(one.writes in other.reads for one, other in itertools.pairwise(run))
    return feeds and not any(_is_read(field, later) for field in inner)


def _is_read(field: str, later: Sequence[Stage]) -> bool:
    """Tell whether one of the stages reads a field before another of that name is written."""
    users = (stage for stage in later if field in stage.reads or field == stage.writes)
    first = next(users, None)
    return first is not None and field in first.reads
