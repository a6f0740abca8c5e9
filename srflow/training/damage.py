"""What a restorer learns to undo: compression and noise, each with the levels that describe it.

Each function takes ``(rows, columns, 3)`` float32 RGB from 0 to 1, and whether it is grey. It
returns the damaged image, and the levels of its luma and chroma, which broadcast to its pixels.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from srflow.probe.compression import coarseness_of_quality, jpeg_levels
from srflow.stages.colour import YCBCR
from srflow.training.degradation import through_jpeg

Damaged = tuple[NDArray[np.float32], tuple[Any, Any]]
Damage = Callable[[NDArray[np.float32], bool, np.random.Generator], Damaged]

_RESAVED_SHARE = 0.06
_NOISE_SPAN = 2 / 255, 20 / 255


def draw_quality(qualities: Sequence[int], rng: np.random.Generator) -> int:
    """Pick a JPEG quality. Each span between two of the `qualities` is equally likely."""
    place = rng.uniform(0, len(qualities) - 1)
    return round(float(np.interp(place, range(len(qualities)), qualities)))


def compress(
    qualities: Sequence[int],
    image: NDArray[np.float32],
    grey: bool,
    rng: np.random.Generator,
    *,
    full_chroma: float = 0.17,
) -> Damaged:
    """Save as a JPEG, with halved chroma but for a share, and now and then once more, finer."""
    quality = draw_quality(qualities, rng)
    halved = rng.random() > full_chroma
    saves = [quality, *([int(rng.integers(88, 97))] if rng.random() < _RESAVED_SHARE else [])]
    for each in saves:
        image = through_jpeg(image, each, halved=halved)
    luma, chroma = jpeg_levels(coarseness_of_quality(min(saves)), halved=halved)
    return image, (luma / 255, 0 if grey else chroma / 255)


def add_noise(image: NDArray[np.float32], grey: bool, rng: np.random.Generator) -> Damaged:
    """Add a sensor's noise or a film's grain: white or soft, even or growing with the light."""
    kind, softness, photons = rng.random(3)
    noise = rng.standard_normal(image.shape, np.float32)
    if softness < 0.15:
        sigma = rng.uniform(0.35, 0.6)
        noise = gaussian_filter(noise, (sigma, sigma, 0))
    colourful = 0 if grey or kind < 0.1 else rng.random() if kind < 0.25 else 1
    noise = colourful * noise + (1 - colourful) * noise[..., :1]
    strength = np.exp(rng.uniform(*np.log(_NOISE_SPAN))) / noise.std()
    spread = strength * (np.sqrt(2 * image + 0.05) if photons < 0.2 else np.ones((1, 1, 3)))
    noisy = np.rint((image + noise * spread).clip(0, 1) * 255) / 255
    luma, *chroma = (noise.reshape(-1, 3) @ YCBCR.T).std(axis=0)
    estimated = spread.mean(axis=2) * rng.lognormal(0, 0.06)  # An estimate is never exact.
    return noisy.astype(np.float32), (luma * estimated, np.mean(chroma) * estimated)


DAMAGES: dict[str, Damage] = {
    "jpeg": functools.partial(compress, (20, 30, 45, 60, 80, 92, 96)),
    "jpeg-coarse": functools.partial(compress, (20, 34, 46, 58, 72, 84)),
    "jpeg-heavy": functools.partial(compress, (22, 36, 46, 54, 64)),
    "jpeg-fine": functools.partial(compress, (80, 86, 92, 96)),
    "jpeg-fine-any-chroma": functools.partial(compress, (80, 86, 92, 96), full_chroma=0.5),
    "noise": add_noise,
}
