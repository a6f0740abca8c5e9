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
        least, most = image[-1].min(), image[-1].max()
        if least == most == self.opaque or most <= 0:
            return trim(image, self.reach + 1)
        colour, alpha = image[:-1], np.maximum(image[-1], 0)
        if self.premultiplied:
            colour = np.divide(colour, alpha / self.opaque, out=colour.copy(), where=alpha > 0)
        inner = trim(image, 1)
        revealed = tile.empty(inner.shape, inner.dtype)
        revealed[:-1], revealed[-1] = trim(colour, 1), inner[-1]
        favour_opaque(colour, alpha, most, revealed[:-1])
        fill_holes(revealed[:-1], revealed[-1:] <= 0, self.reach)
        return trim(revealed, self.reach)


class FinishAlpha(Stage):
    """Keep alpha from ringing into areas that were wholly clear or wholly opaque.

    Parameters
    ----------
    enlargement : (Fraction, Fraction)
        The output's size over the input's.
    opaque : float
    premultiplied : bool
        Whether to multiply the colour by alpha again. That must precede `Quantise`. Otherwise,
        this stage follows it, and leaves the sweep over the large image in one piece.
    """

    def __init__(self, enlargement: Zoom, opaque: float, *, premultiplied: bool) -> None:
        self.enlargement, self.opaque, self.premultiplied = enlargement, opaque, premultiplied
        self.writes = "image" if premultiplied else "output"
        self.reads = {self.writes: 0, "pixels": 1}

    def __call__(self, tile: Tile) -> NDArray[Any]:
        """Return ``(bands, rows, columns)``, in the memory of the field that it reads."""
        image, before = tile[self.writes], tile["pixels"][-1:]
        alpha, opaque = image[-1:], self.opaque
        if alpha.dtype.kind != "u":
            np.clip(alpha, 0, opaque, out=alpha)
        for level in (0, opaque):
            uniform = _erode(before == level)
            if uniform.all():
                alpha.fill(level)
            elif uniform.any():
                np.copyto(alpha, level, where=enlarge_blocks(uniform, tile, self.enlargement))
        if self.premultiplied:
            if before.dtype.kind != "f":  # No colour may end up above its alpha.
                np.minimum(image, opaque, out=image)
            image[:-1] *= alpha / opaque
        return image


def _erode(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return where a pixel and its eight neighbours are all set."""
    rows = mask[:, :-2] & mask[:, 1:-1] & mask[:, 2:]
    return rows[:, :, :-2] & rows[:, :, 1:-1] & rows[:, :, 2:]
