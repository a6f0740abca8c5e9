"""Keep the flat grounds of artwork exactly flat, where filters and regressors would ring."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels.flats import replace_phases
from srflow.stages.activity import PatchList
from srflow.stages.banks import FilterBank
from srflow.stages.base import Stage, Tile, trim
from srflow.stages.features import Window, apply_windows
from srflow.stages.resample import CUBIC

_REACH = 4  # Further than this from any edge, no layer adds detail.
_EQUAL = 1 / 500  # Of the contrast. It allows for rounding errors, and is far below one level.


class KeepFlat(Stage):
    """Between four equal pixels that are part of 3 x 3 equal ones, give the output their value.

    Two equal rows are not enough: a thin line that lies between them is stronger than they are.
    Only the planes in `Measures.artwork` are treated.
    """

    reads = {"detail": 0, "gradients": _REACH}
    writes = "detail"

    def __init__(self, scale: int) -> None:
        self.scale = scale
        offsets = (np.arange(scale) + 0.5) / scale - 0.5
        weights = CUBIC.weight(np.arange(-2, 3)[:, None] - offsets)
        bicubic = np.einsum("yi,xj->yxij", weights, weights).reshape(5, 5, -1)
        self._undo_bicubic = Window(FilterBank(-bicubic).filters["gradients"])

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, channels)``, in the memory of ``detail``."""
        gradients, detail = tile["gradients"], np.require(tile["detail"], np.float32, "W")
        contrasts = np.resize(tile.measures.contrasts, len(detail))
        for plane in (plane for plane in tile.measures.artwork if plane < len(detail)):
            own = slice(plane, plane + 1)
            self._keep(gradients[own], contrasts[plane] * _EQUAL, detail[own], tile)
        return detail

    def _keep(
        self, gradients: NDArray[Any], tolerance: float, detail: NDArray[Any], tile: Tile
    ) -> None:
        across, down = (np.abs(gradients[..., axis]) <= np.float32(tolerance) for axis in (0, 1))
        # A cell lies between four pixels.
        cells = across[:, :-1, :-1] & across[:, 1:, :-1] & down[:, :-1, :-1]
        kept = trim(~_all_of_four(~_all_of_four(cells)), _REACH - 2)
        far_from_edges = _all_of_four(_all_of_four(_all_of_four(cells), 2), 4)
        wanted = ~(_all_of_four(~kept) | far_from_edges)
        pixels = PatchList.above(wanted, 0, tile)
        values = apply_windows([(self._undo_bicubic, trim(gradients, _REACH - 2))], pixels, tile)
        replace_phases(values, pixels.starts, pixels.columns, kept, self.scale, detail)


def _all_of_four(mask: NDArray[Any], step: int = 1) -> NDArray[Any]:
    """Return where a place is set, and so are those `step` to its right, below it, and both."""
    rows = mask[:, :-step] & mask[:, step:]
    return np.asarray(rows[:, :, :-step] & rows[:, :, step:])
