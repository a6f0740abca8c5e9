"""Grey pictures of 1920 x 1080 pixels that hold more or less detail, on which the time depends."""

import numpy as np
import skimage.data
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from speed_setup import Bench, through_jpeg
from srflow_models.artwork import page

_SIZE = 1080, 1920


def subjects(bench: Bench) -> dict[str, NDArray[np.uint8]]:
    """Return the pictures by their names."""
    rng = np.random.default_rng(0)

    def through_lens(picture: NDArray, blur: float) -> NDArray[np.uint8]:
        blurred = gaussian_filter(picture.astype(float), blur)
        return np.rint(blurred + rng.normal(0, 1, _SIZE)).clip(0, 255).astype(np.uint8)

    # A camera has more pixels than its lens resolves.
    portrait = Image.fromarray(skimage.data.astronaut()[..., 1]).resize((1024, 1024))
    photograph = np.tile(portrait, (2, 2))[: _SIZE[0], : _SIZE[1]]
    text = page(rng, _SIZE[1], (34, 35), smooth=True)[: _SIZE[0]]
    slide = np.full(_SIZE, 240)
    slide[300:812, 700:1212] = skimage.data.immunohistochemistry()[..., 1]
    return {
        "Busy photographs": bench.image("grey"),
        "A camera's JPEG, quality 92": through_jpeg(through_lens(photograph, 0), 92),
        "A scanned page": through_lens(20 + 215 * text, 0.6),
        "A slide, 87% background": through_lens(slide, 0),
        "Pure noise": rng.integers(256, size=_SIZE, dtype=np.uint8),
    }
