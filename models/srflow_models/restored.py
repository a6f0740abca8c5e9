"""Training pairs whose small image is a coarse JPEG, as a method's restorer leaves it."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from srflow import Method
from srflow.common.raster import Quantisation, describe_array
from srflow.engine.assembly import restoring_jpeg
from srflow.engine.planes import apply
from srflow.probe import Probe
from srflow.probe.compression import standard_tables
from srflow.stages import ToFloat
from srflow.stages.colour import YCBCR, YCBCR_TO_RGB
from srflow.stages.measures import Measures
from srflow.training import TrainingSet
from srflow.training.damage import draw_quality
from srflow.training.degradation import draw, through_jpeg
from srflow.training.example import Example

_QUALITIES = 24, 40, 50, 62, 82

#: Each image is used at these sizes, each time turned, reduced and compressed anew.
_SIZES = 1, 1, 0.8


def restored_pairs(method: Method, data: TrainingSet) -> TrainingSet:
    """Return the luma of the colour images in `data`, each with its restored small version."""

    def pair(job: tuple[tuple[Example, float], np.random.Generator]) -> Example:
        (example, size), rng = job
        planes = _turned(example if size == 1 else example.shrunk(size), data.scale, rng)
        sharp = np.tensordot(YCBCR_TO_RGB.astype(np.float32), planes, 1).clip(0, 1)
        small = draw(data.mixture, rng).reduce(sharp, data.scale).clip(0, 1)
        quality = draw_quality(_QUALITIES, rng)
        return Example(planes[0].copy(), low=_restored_luma(method, small, quality))

    coloured = (example for example in data.examples if example.chroma is not None)
    images = [(example, size) for example in coloured for size in _SIZES]
    jobs = zip(images, data.rng.spawn(len(images)), strict=True)
    pairs = list(data.map("Restoring JPEGs", pair, jobs))
    return TrainingSet(
        pairs, data.scale, data.mixture, threads=data.threads, progress=data.progress
    )


def _turned(example: Example, scale: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return Y, Cb and Cr in a random orientation, cropped to a multiple of the scale."""
    assert example.chroma is not None
    planes = np.array([example.high, *example.chroma], np.float32)
    planes = np.rot90(planes, int(rng.integers(4)), (1, 2))
    planes = planes[:, :: rng.choice([1, -1])]
    return planes[:, planes.shape[1] % scale :, planes.shape[2] % scale :]


def _restored_luma(method: Method, small: NDArray[np.float32], quality: int) -> NDArray[np.float32]:
    """Compress ``(3, rows, columns)`` RGB from 0 to 1, and restore it."""
    pixels = np.rint(through_jpeg(np.moveaxis(small, 0, 2), quality) * 255).astype(np.uint8)
    tables = Quantisation(*standard_tables(quality), subsampling=(2, 2))
    raster = dataclasses.replace(describe_array(pixels.shape, pixels.dtype), quantisation=tables)
    damage = Probe(raster, pixels).artefacts("auto")
    stages = [ToFloat(), *restoring_jpeg(method, damage[0].grade)]
    planes = np.moveaxis(pixels, 2, 0)
    restored = apply(stages, planes, input_field="pixels", measures=Measures(jpeg=damage))
    return np.asarray(np.tensordot(YCBCR[0] / 255, restored, 1), np.float32)
