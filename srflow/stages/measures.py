"""What is measured once for a whole image, and holds in each of its tiles."""

import math
from dataclasses import dataclass

from srflow.common.raster import Quantisation

#: For the qualities from 83, from 63, and below. A restorer may have layers for each.
JPEG_GRADES = "jpeg-fine", "jpeg", "jpeg-heavy"


@dataclass(frozen=True)
class Noise:
    """The noise in some bands of an image, as a restorer receives it. Values are the image's own.

    Attributes
    ----------
    band : int
        The band, or the first of red, green and blue.
    rgb : bool
    level : float
        The standard deviation in the luma, where that is `offset`. It is above 0.
    chroma : float
        That in Cb and Cr, as a multiple of the luma's.
    offset : float
        A typical value of the luma.
    growth : float
        The variance grows by this share for each `level` that the luma rises, as photon noise does.
    sigma : float
        The standard deviation in each band, as reported to users.
    quantisation : Quantisation, optional
        For a JPEG's artefacts, its tables, where they are known.
    grade : str
        One of `JPEG_GRADES`, by which `Method.restore` treats a JPEG.
    contrast : float
        For a fine JPEG, the distance from dark to light, against which a patch counts as flat.
    extremes : (float, float)
        The least and the greatest value seen in a JPEG, at which its decoder may have clipped it.
    """

    band: int
    rgb: bool
    level: float
    chroma: float = 0.0
    offset: float = 0.0
    growth: float = 0.0
    sigma: float = 0.0
    quantisation: Quantisation | None = None
    grade: str = "jpeg"
    contrast: float = 0.0
    extremes: tuple[float, float] = (-math.inf, math.inf)


@dataclass(frozen=True)
class Measures:
    """All that a stage may know of the whole image.

    Attributes
    ----------
    contrasts : tuple of float
        The usual distance from dark to light in each plane of ``luma``. One may stand for all.
    artwork : tuple of int
        The planes of ``luma`` that have backgrounds of one exact shade.
    jpeg, noise : tuple of Noise
        What compression and what a sensor have left, in the bands where that matters.
    """

    contrasts: tuple[float, ...] = (1.0,)
    artwork: tuple[int, ...] = ()
    jpeg: tuple[Noise, ...] = ()
    noise: tuple[Noise, ...] = ()


#: For clean planes from 0 to 1, as in training.
UNMEASURED = Measures()
