"""The papers' protocol: shrink a sharp image's luma, upscale it, and score the result."""

import dataclasses
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.engine.planes import crop_to_multiple, resize
from srflow.engine.upscaler import upscale_pixels
from srflow.errors import ImageError, UsageError
from srflow.formats import read_image
from srflow.jobs import find_images
from srflow.options import Options
from srflow.raster import Raster, describe_array, white
from srflow.scoring.metrics import psnr, ssim
from srflow.stages.colour import LUMA_WEIGHTS

_SMALLEST_SCORED = 11
_WARM_UP = 64


@dataclass(frozen=True)
class Score:
    """How well a method restored some images.

    Attributes
    ----------
    psnr, ssim : float
        Means over the images.
    seconds : float
        The mean time that upscaling one took.
    images : int
    """

    psnr: float
    ssim: float
    seconds: float
    images: int = 1

    @staticmethod
    def mean(scores: Iterable["Score"]) -> "Score":
        """Average the scores of single images."""
        table = np.array([(score.psnr, score.ssim, score.seconds) for score in scores])
        mean_psnr, mean_ssim, seconds = table.mean(axis=0).tolist()
        return Score(mean_psnr, mean_ssim, seconds, len(table))


def evaluate(
    images: str | os.PathLike[str] | Iterable[NDArray[Any]], scale: int, **options: Any
) -> Score:
    """Score a method on sharp images.

    Parameters
    ----------
    images : path, or iterable of (H, W) or (H, W, C) ndarray
        A file, a folder, or arrays.
    scale : int
    **options
        As for `upscale`, such as ``method`` or ``model``.

    Returns
    -------
    Score
    """
    chosen = Options(scale=scale, **options)
    if isinstance(images, str | os.PathLike):
        return score_files(Path(images), [chosen])[0]
    return Score.mean(score(_array_luma(np.asarray(image)), chosen) for image in images)


def score_files(path: Path, runs: Sequence[Options]) -> list[Score]:
    """Score each of `runs` on a file or a folder, which is read only once."""
    table: list[list[Score]] = []
    for file in image_files(path):
        truth = read_luma(file)
        try:
            if not table:  # The first call also loads the model, which is not to be timed.
                for options in runs:
                    score(truth[:_WARM_UP, :_WARM_UP], options)
            table.append([score(truth, options) for options in runs])
        except ImageError as error:
            raise ImageError(f"{file}: {error}") from error
    return [Score.mean(column) for column in zip(*table, strict=True)]


def image_files(path: Path) -> list[Path]:
    """Return the images in a folder and its subfolders, or a file itself. There must be some."""
    if not (files := find_images([path], recursive=True)):
        raise UsageError(f"no images in {path}")
    return files


def read_luma(path: Path) -> NDArray[Any]:
    """Return the protocol's ``(rows, columns)`` luma of a file."""
    return protocol_luma(*read_image(path))


def protocol_luma(raster: Raster, pixels: NDArray[Any]) -> NDArray[Any]:
    """Return MATLAB's studio-range Y in the image's own type, or a grey image as it is."""
    if not raster.rgb:
        return pixels[..., 0]
    luma = pixels[..., :3] @ LUMA_WEIGHTS * (219 / 255) + 16 / 255 * white(raster.dtype)
    return np.asarray(luma if raster.dtype.kind == "f" else np.floor(luma + 0.5), raster.dtype)


def score(truth: NDArray[Any], options: Options) -> Score:
    """Score one ``(rows, columns)`` luma. Its reduction is not rounded; the result is."""
    if (scale := int(options.scale or 0)) < 2 or scale != options.scale:
        raise UsageError(f"the protocol needs a whole scale of at least 2, not {options.scale}")
    truth, peak = crop_to_multiple(truth, scale), white(truth.dtype)
    if min(truth.shape) < _SMALLEST_SCORED + 2 * scale:
        raise ImageError(f"{truth.shape[1]} x {truth.shape[0]} pixels are too few to score")
    small = resize(truth.astype(np.float64), Fraction(1, scale))[..., None]
    options = dataclasses.replace(options, value_range=(0, peak))
    start = time.perf_counter()
    estimate = upscale_pixels(describe_array(small.shape, small.dtype), small, options)[..., 0]
    seconds = time.perf_counter() - start
    if truth.dtype.kind != "f":
        estimate = np.clip(np.floor(estimate + 0.5), np.iinfo(truth.dtype).min, peak)
    truth, estimate = (plane[scale:-scale, scale:-scale] for plane in (truth, estimate))
    return Score(psnr(truth, estimate, peak), ssim(truth, estimate, peak), seconds)


def _array_luma(array: NDArray[Any]) -> NDArray[Any]:
    raster = describe_array(array.shape, array.dtype)
    return protocol_luma(raster, array.reshape(raster.shape))
