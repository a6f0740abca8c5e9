"""Blend the results of two restorers. They select differently, so part of their errors cancels."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from srflow import Stage, Tile


def blended(first: Sequence[Stage], second: Sequence[Stage], share: float) -> list[Stage]:
    """Return stages that mix the ``restored`` of two chains, with a `share` of the second."""
    return [*first, _SetAside(), *second, _Blend(share)]


class _SetAside(Stage):
    reads = {"restored": 0}
    writes = "set aside"

    def __call__(self, tile: Tile) -> NDArray[Any]:
        return tile["restored"]


class _Blend(Stage):
    reads = {"restored": 0, "set aside": 0}
    writes = "restored"

    def __init__(self, share: float) -> None:
        self.share = share

    def __call__(self, tile: Tile) -> NDArray[Any]:
        blend = tile["restored"]  # It is fresh from a layer, and no other stage reads it.
        blend -= tile["set aside"]
        blend *= self.share
        blend += tile["set aside"]
        return blend
