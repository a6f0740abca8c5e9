"""How each shipped model is made."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import srflow
from srflow.engine.planes import resize
from srflow.formats import read_image
from srflow.jobs import find_images
from srflow.options import SOURCE_KINDS
from srflow_models.artwork import drawing, page

#: The public training sets, each with the size at which its images are used. The photographs of
#: CLIC are larger than their lenses resolve.
SETS = {"t91": 1.0, "general100": 1.0, "gb82": 1.0, "clic": 0.55}


@dataclass(frozen=True)
class Recipe:
    """What to pass to `srflow.train`.

    Attributes
    ----------
    method : str
    sources : mapping of str to mapping
        The settings for each source, whose layers all go into one file.
    sets : tuple of str
        Folders of the training data.
    preset : str, optional
    artwork : int
        How many drawn pages of text and line art to add, of which the sets hold few.
    """

    method: str
    sources: Mapping[str, Mapping[str, Any]] = field(default_factory=lambda: {"bicubic": {}})
    sets: tuple[str, ...] = tuple(SETS)
    preset: str | None = None
    artwork: int = 0

    def build(self, data: Path, scale: int, **options: Any) -> srflow.Model:
        """Train on the sets in the folder `data`. `options` go to `srflow.train`."""
        images = [image for name in self.sets for image in _read_set(data / name, SETS[name])]
        images += _artwork(self.artwork)
        layers: dict[str, Any] = {}
        records = {}
        for source, settings in self.sources.items():
            model = srflow.train(
                images,
                self.method,
                scale,
                preset=self.preset,
                source=source,
                settings=settings,
                hold_out=False,
                **options,
            )
            layers |= model.layers
            records[source] = model.training
        record = {"data": {name: SETS[name] for name in self.sets}, "artwork": self.artwork}
        return srflow.Model(self.method, scale, layers, record | {"sources": records})


#: Clean images and coarse JPEGs are the most common, so they get the largest models.
RECIPES = {
    "jor": Recipe(
        "jor",
        {kind: {"regressors": 384, "patches": 50_000_000} for kind in SOURCE_KINDS}
        | {
            "clean": {"regressors": 1024, "patches": 400_000_000},
            "jpeg-low": {"regressors": 1024, "patches": 250_000_000},
        },
        artwork=16,
    ),
    "cascade": Recipe(
        "cascade",
        {kind: {"layers": 3, "regressors": 64, "patches": 20_000_000} for kind in SOURCE_KINDS}
        | {
            "clean": {"layers": 4, "regressors": 256, "patches": 200_000_000},
            "aliased": {"layers": 3, "regressors": 64, "patches": 60_000_000},
            "jpeg-low": {"layers": 4, "regressors": 64, "patches": 40_000_000},
        },
        artwork=16,
    ),
}


def _read_set(folder: Path, size: float) -> list[Path] | list[NDArray[np.uint8]]:
    files = find_images([folder])
    if size == 1:
        return files
    return [_shrink(read_image(file)[1][..., 0].astype(np.float32), size) for file in files]


def _artwork(count: int) -> list[NDArray[np.uint8]]:
    rng = np.random.default_rng(0)
    pages = (
        page(rng, 1024, (24, 160), smooth=True) if i % 2 else drawing(rng, 1024)
        for i in range(count)
    )
    return [_shrink(plane * 255, 0.5) for plane in pages]


def _shrink(plane: NDArray[np.float32], size: float) -> NDArray[np.uint8]:
    return np.asarray(np.rint(resize(plane, size)).clip(0, 255), np.uint8)
