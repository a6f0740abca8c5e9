"""Make a list of stages cheaper without changing its result."""

from collections.abc import Sequence

from srflow.stages.base import Stage
from srflow.stages.sweep import RowStage, Sweep


def without_unused(stages: Sequence[Stage]) -> list[Stage]:
    """Drop the stages on which the last one does not depend."""
    used = [stages[-1]]
    for stage in reversed(stages[:-1]):
        if _is_read(stage.writes, used):
            used.insert(0, stage)
    return used


def join_sweeps(stages: Sequence[Stage]) -> list[Stage]:
    """Let neighbouring row stages share a sweep, unless the field between them has other uses."""
    joined: list[Stage] = []
    for stage in reversed(stages):
        # A subclass that overrides the call must get it.
        if isinstance(stage, RowStage) and type(stage).__call__ is RowStage.__call__:
            following = joined[0] if joined else None
            if isinstance(following, Sweep) and _feeds_only(stage, following, joined[1:]):
                joined[0] = Sweep([stage, *following.stages])
            else:
                joined.insert(0, Sweep([stage]))
        else:
            joined.insert(0, stage)
    return joined


def _feeds_only(stage: RowStage, following: Sweep, later: Sequence[Stage]) -> bool:
    feeds = stage.step < following.stages[0].step and stage.writes == following.source
    return feeds and (stage.writes == following.writes or not _is_read(stage.writes, later))


def _is_read(field: str, later: Sequence[Stage]) -> bool:
    """Tell whether one of the stages reads a field before another of that name is written."""
    users = (stage for stage in later if field in stage.reads or field == stage.writes)
    first = next(users, None)
    return first is not None and field in first.reads
