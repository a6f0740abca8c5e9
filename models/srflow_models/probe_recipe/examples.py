"""Small images of known origin."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, rotate

from srflow.engine.planes import crop_to_multiple, resize
from srflow.training.degradation import Degradation, Mixture, draw
from srflow_models import artwork

Plane = NDArray[Any]  # float32, from 0 to 1.

_LONGEST_SIDE = 1200


def _jpegs(name: str, share: float, *qualities: int) -> Mixture:
    return {Degradation(name, jpeg=quality): share / len(qualities) for quality in qualities}


#: Each kind without the neighbours that its regressors are also trained on.
_ORIGINS: dict[str, Mixture] = {
    "clean": {Degradation(): 0.78, Degradation("lanczos"): 0.14}
    | _jpegs("bicubic", 0.05, 88, 92, 95)
    | _jpegs("lanczos", 0.03, 88, 92, 95),
    "sharp": {Degradation("box"): 0.9} | _jpegs("box", 0.1, 85, 90, 95),
    "aliased": {Degradation("nearest"): 0.75} | _jpegs("nearest", 0.25, 70, 80, 85, 90, 95),
    "soft": {Degradation(blur=sigma): 1 for sigma in (0.5, 0.53, 0.56, 0.6, 0.7, 0.8)},
    "jpeg-low": _jpegs("bicubic", 0.5, 30, 50, 60, 70, 75, 80)
    | _jpegs("lanczos", 0.25, 40, 60, 75)
    | _jpegs("box", 0.25, 40, 60, 75),
}


class Originals:
    """Sharp pictures to make examples from: the photographs in several versions, and artwork."""

    def __init__(self, planes: Sequence[Plane], rng: np.random.Generator) -> None:
        self._photos = [version for plane in planes for version in _versions(plane, rng)]
        self._all = self._photos + [_artwork(rng) for _ in range(len(self._photos) // 5)]

    def example(self, kind: str, rng: np.random.Generator) -> Plane:
        """Return a random small image of one kind."""
        side = int(2 ** (rng.uniform(4, 6) if rng.random() < 0.12 else rng.uniform(5.7, 8.3)))
        unreduced = rng.random() < 0.07
        if unreduced and kind in ("sharp", "aliased"):
            return _screenshot(rng, min(side, 160), smooth=kind == "sharp")
        if unreduced and kind == "clean":  # A photograph as it is has no blur to undo.
            return np.asarray(np.rint(_crop(self._photos, side, rng).clip(0, 1) * 255) / 255)
        scale = int(rng.choice((2, 2, 3, 3, 4)))
        high = _retouch(_crop(self._all, side * scale, rng), rng, may_blur=kind == "clean")
        step = 1 / 255 if rng.random() < 0.7 else 2.0**-24
        planes = np.ascontiguousarray(crop_to_multiple(high, scale)[None])
        small: Plane = draw(_ORIGINS[kind], rng).apply(planes, scale, step, rng)[0]
        if side > 40:  # Off the grid of a JPEG.
            small = small[rng.integers(8) :, rng.integers(8) :]
        if rng.random() < 0.06:
            return np.pad(small, rng.integers(0, 20, (2, 2)), constant_values=rng.integers(2))
        return small


def _versions(plane: Plane, rng: np.random.Generator) -> list[Plane]:
    plane = resize(plane, min(1, _LONGEST_SIDE / max(plane.shape)))
    turned = rotate(plane, rng.uniform(5, 85), reshape=False, order=1, mode="reflect")
    return [plane, plane, resize(plane, 0.8), resize(plane, 0.55), resize(turned, 0.65)]


def _artwork(rng: np.random.Generator) -> Plane:
    """Return artwork with hard edges, or as smooth as a renderer or a scanner leaves them."""
    side, subject = 640, rng.random()
    if subject < 0.25:
        plane = artwork.page(rng, side, (24, 110), smooth=True)
    else:
        plane = artwork.drawing(rng, side) if subject < 0.75 else artwork.pattern(rng, side)
    return plane if rng.random() < 0.15 else resize(plane, rng.uniform(0.4, 0.7))


def _screenshot(rng: np.random.Generator, side: int, *, smooth: bool) -> Plane:
    """Return what was rendered straight at its final size."""
    if smooth or rng.random() < 0.4:
        return np.asarray(artwork.page(rng, side, (9, 28), smooth=smooth))
    zoom = int(rng.choice((1, 1, 2, 3, 4)))
    return artwork.drawing(rng, max(side // zoom, 16)).repeat(zoom, 0).repeat(zoom, 1)


def _crop(planes: Sequence[Plane], side: int, rng: np.random.Generator) -> Plane:
    plane = planes[int(rng.integers(len(planes)))]
    top, left = (rng.integers(max(length - side, 0) + 1) for length in plane.shape)
    return plane[top : top + side, left : left + side]


def _retouch(plane: Plane, rng: np.random.Generator, *, may_blur: bool) -> Plane:
    """Vary focus, sharpening, grain and exposure, which must not pass for a way of reducing."""
    focus, grain, exposure, gamma, negative = rng.random(5)
    if focus < 0.25:
        plane = plane + (plane - gaussian_filter(plane, rng.uniform(0.6, 2))) * rng.uniform(
            0.3, 1.5
        )
    elif focus < 0.35 and may_blur:
        plane = gaussian_filter(plane, rng.uniform(0.4, 0.9))
    if grain < 0.15:
        plane = plane + rng.standard_normal(plane.shape, np.float32) * rng.uniform(0.003, 0.03)
    if exposure < 0.3:
        plane = (plane - 0.5) * 2 ** rng.uniform(-2, 0.8) + 0.5
    plane = (1 - plane if negative < 0.2 else plane).clip(0, 1)
    return plane ** (2 ** rng.uniform(-1, 1.3)) if gamma < 0.4 else plane
