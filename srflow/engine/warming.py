"""Load and compile in advance, so that this does not count against a file's time limit."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np

from srflow.common.raster import Quantisation, describe_array
from srflow.engine.upscaler import upscale_pixels
from srflow.kernels.compiler import has_compiled
from srflow.options import Options


def warm_up(options: Options) -> None:
    """Load the model and the kernels that these options use."""
    by_scale = dataclasses.replace(options, width=None, height=None, fit="inside", turn_box=False)
    _upscale(np.zeros((8, 8, 3), np.uint8), by_scale)
    finish_compiling()


def finish_compiling() -> None:
    """If this process had to compile, compile all ordinary 8-bit work for later processes."""
    if has_compiled():
        _compile_ordinary_work()


@functools.cache
def _compile_ordinary_work() -> None:
    noise = np.random.default_rng(0).integers(90, 160, (48, 48, 4), np.uint8)
    artwork = (noise > 125).repeat(8, 0).repeat(8, 1)[:64, :64] * np.uint8(200)
    sizes: list[dict[str, Any]] = [{"scale": 2}, {"scale": 2.5}, {"width": 20}]
    for bands, size, tile in itertools.product((1, 2, 3, 4), sizes, (16, None)):
        options = Options(**size, tile=tile, threads=1)
        _upscale(artwork[..., :bands], options)
        _upscale(noise[..., :bands], dataclasses.replace(options, source="jpeg-low", denoise=0.5))
    for bands, method in itertools.product((1, 3), ("jor", "cascade")):
        pixels = noise[..., :bands]
        _upscale(pixels, Options(method=method, scale=6, source="jpeg-low", denoise=0.5))
        _upscale(pixels, Options(method=method, source="clean"))
        _upscale(pixels, Options(method=method, scale=1, denoise=1))
        for step in (3, 16):  # A fine JPEG, and a heavily compressed one.
            tables = Quantisation(luma=(step,) * 64, chroma=(step,) * 64, subsampling=(2, 2))
            _upscale(pixels, Options(method=method), tables)


def _upscale(pixels: np.ndarray, options: Options, tables: Quantisation | None = None) -> None:
    raster = dataclasses.replace(describe_array(pixels.shape, pixels.dtype), quantisation=tables)
    upscale_pixels(raster, pixels, options)
