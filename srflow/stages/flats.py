"""Keep the flat grounds of artwork flat, where filters and regressors would ring."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels.flats import INSIDE, ON_GROUND, REACH, Scratch, keep_flat
from srflow.stages.activity import PatchList
from srflow.stages.banks import FilterBank
from srflow.stages.base import Stage, Tile, trim, with_contiguous_rows
from srflow.stages.features import Window, apply_windows
from srflow.stages.resample import CUBIC

_NEAR = 8  # Further than this from any flat ground, a pixel belongs to a photograph.
_EQUAL = 1 / 500  # Of the contrast. It allows for rounding errors, and is far below one level.


class KeepFlat(Stage):
    """Remove the ringing and the specks that the layers leave on the flat grounds of artwork.

    A pixel that equals its 8 neighbours keeps its value. Closer to an edge, enlarged values are
    pulled onto the ground if they differ from it by only a small share of that edge's contrast.
    Only the planes in `Measures.artwork` are treated.

    Parameters
    ----------
    scale : int
    hard : bool
        Whether no pixel is a blend of two shades, so that even a lone one is a ground.
    """

    reads = {"detail": 1, "luma": 1 + _NEAR, "gradients": 3}
    writes = "detail"

    def __init__(self, scale: int, *, hard: bool = False) -> None:
        self.scale, self.hard = scale, hard
        offsets = (np.arange(scale) + 0.5) / scale - 0.5
        weights = CUBIC.weight(np.arange(-2, 3)[:, None] - offsets)
        bicubic = np.einsum("yi,xj->yxij", weights, weights).reshape(5, 5, -1)
        self._undo_bicubic = Window(FilterBank(-bicubic).filters["gradients"])

    def __call__(self, tile: Tile) -> NDArray[np.float32]:
        """Return ``(planes, rows, columns, channels)``, in the memory of ``detail``."""
        detail = np.require(with_contiguous_rows(tile["detail"], np.float32), requirements="W")
        for plane in tile.measures.artwork:
            if plane < len(detail):
                self._keep_flat(tile, plane, detail[plane])
        return trim(detail, 1)

    def _keep_flat(self, tile: Tile, plane: int, detail: NDArray[np.float32]) -> None:
        luma, contrasts = with_contiguous_rows(tile["luma"]), tile.measures.contrasts
        roles = _roles(luma[plane], contrasts[plane % len(contrasts)] * _EQUAL)
        if self.hard:
            roles = np.minimum(roles, ON_GROUND)
        if not roles.any():
            return
        pixels = PatchList.above(roles[None], 0, tile)
        gradients = tile["gradients"][plane : plane + 1]
        flattening = apply_windows([(self._undo_bicubic, gradients)], pixels, tile)
        scratch = Scratch(
            enlarged=tile.empty(flattening.shape, np.float32),
            slots=tile.empty(roles.shape, np.int32),
            spans=tile.empty((pixels.width,), np.float32),
            extremes=tile.empty((2, pixels.width + 2 * REACH), luma.dtype),
        )
        around = trim(luma, _NEAR - REACH)[plane]
        keep_flat(around, roles, pixels.starts, pixels.columns, flattening, scratch, detail)


def _roles(luma: NDArray[Any], tolerance: float) -> NDArray[np.uint8]:
    """Return the role of each pixel within the halo, as `keep_flat` numbers them."""
    across = np.abs(luma[:, 1:] - luma[:, :-1]) <= tolerance
    # A cell lies between four pixels, and is flat if they are equal.
    flat = across[:-1] & across[1:] & (np.abs(luma[1:, :-1] - luma[:-1, :-1]) <= tolerance)
    near_ground, on_ground = _any_within(flat, _NEAR), _any_within(flat, 1)
    near_edge, on_edge = _any_within(~flat, REACH), _any_within(~flat, 1)
    roles = np.uint8(INSIDE) + on_edge + ~on_ground  # Each of the two leads to the next role.
    return np.asarray(roles * (near_edge & near_ground))


def _any_within(cells: NDArray[Any], reach: int) -> NDArray[Any]:
    """Tell for each pixel within the halo whether a cell within `reach`, a power of two, is set."""
    margin = _NEAR - reach
    cells = cells[margin : cells.shape[0] - margin, margin : cells.shape[1] - margin]
    for step in (1 << power for power in range(reach.bit_length())):
        cells = cells[:-step] | cells[step:]
        cells = cells[:, :-step] | cells[:, step:]
    return cells
