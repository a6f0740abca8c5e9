"""Alpha is super-resolved like any band. These stages keep hidden colour out of the result."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.kernels.filling import favour_opaque
from srflow.stages.base import Stage, Tile, Zoom, enlarge_blocks, trim
from srflow.stages.holes import fill_holes


class RevealColour(Stage):
    """Replace the colour of transparent pixels by the visible colour near them.

    Parameters
    ----------
    reach : int
        The halo of the stages that follow.
    opaque : float
        The largest alpha.
    premultiplied : bool
        Whether the colour must be divided by alpha first.
    """

    writes = "image"

    def __init__(self, reach: int, opaque: float, *, premultiplied: bool) -> None:
        self.reach = reach + 1  # `FinishAlpha` lets an outline grow by a pixel.
        self.opaque, self.premultiplied = opaque, premultiplied
        self.reads = {"image": self.reach + 1}

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)`` with straight alpha."""
        image = tile["image"]
        if (image[-1] == self.opaque).all():
            return trim(image, self.reach + 1)
        colour, alpha = image[:-1].copy(), np.maximum(image[-1], 0)
        if self.premultiplied:
            np.divide(colour, alpha / self.opaque, out=colour, where=alpha > 0)
        revealed = trim(image, 1).copy()
        revealed[:-1] = trim(colour, 1)
        favour_opaque(colour, alpha, revealed[:-1])
        fill_holes(revealed[:-1], revealed[-1] <= 0, self.reach)
        return trim(revealed, self.reach)


class FinishAlpha(Stage):
    """Keep alpha from ringing into areas that were wholly clear or wholly opaque.

    Parameters
    ----------
    enlargement : (Fraction, Fraction)
        The output's size over the input's.
    opaque : float
    premultiplied : bool
        Whether to multiply the colour by alpha again.
    """

    reads = {"image": 0, "pixels": 1}
    writes = "image"

    def __init__(self, enlargement: Zoom, opaque: float, *, premultiplied: bool) -> None:
        self.enlargement, self.opaque, self.premultiplied = enlargement, opaque, premultiplied

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``, in the memory of ``image``."""
        image, before = tile["image"], tile["pixels"][-1:]
        alpha = image[-1:]
        np.clip(alpha, 0, self.opaque, out=alpha)
        for level in (0, self.opaque):
            uniform = _erode(before == level)
            if uniform.all():
                alpha.fill(level)
            elif uniform.any():
                np.copyto(alpha, level, where=enlarge_blocks(uniform, tile, self.enlargement))
        if self.premultiplied:
            if tile["pixels"].dtype.kind != "f":  # No colour may end up above its alpha.
                np.minimum(image, self.opaque, out=image)
            image[:-1] *= alpha / self.opaque
        return image


def _erode(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return where a pixel and its eight neighbours are all set."""
    rows = mask[:, :-2] & mask[:, 1:-1] & mask[:, 2:]
    return rows[:, :, :-2] & rows[:, :, 1:-1] & rows[:, :, 2:]
