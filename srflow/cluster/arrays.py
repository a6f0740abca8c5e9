"""Upscale a Dask array into another, lazily."""

import itertools
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from numpy.typing import NDArray

from srflow.engine.pipeline import Pipeline
from srflow.engine.tiling import fold
from srflow.engine.upscaler import Upscaler, output_raster
from srflow.errors import UsageError
from srflow.options import SOURCE_KINDS, Options
from srflow.probe import Probe
from srflow.raster import Raster, describe_array

#: An output chunk is an input chunk enlarged, cut up if it would have a longer side than this.
_LONGEST_SIDE = 4096


@dataclass(frozen=True)
class _Part:
    """Pixels that are sliced as if they still lay in the whole image."""

    pixels: NDArray[Any]
    top: int
    left: int

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[Any]:
        rows, columns = window
        top, left = rows.start - self.top, columns.start - self.left
        bottom, right = rows.stop - self.top, columns.stop - self.left
        height, width, _ = self.pixels.shape
        if min(top, left) < 0 or bottom > height or right > width:
            raise UsageError("the workers need a wider halo than planned; do their plugins differ?")
        return self.pixels[top:bottom, left:right]


@dataclass(frozen=True)
class _Axis:
    """The output's chunks along an axis, and the input that each of them needs."""

    chunks: list[range]
    needs: list[range]


def upscale_lazily(array: da.Array, options: Options) -> da.Array:
    """Describe the upscaled array. Computing it gives the pixels that NumPy input gives.

    Parameters
    ----------
    array : (H, W) or (H, W, C) dask.array.Array
        With any chunks.
    options : Options
        Unless it says otherwise, each task uses one thread, since Dask runs many.

    Returns
    -------
    (H * scale, W * scale) or (H * scale, W * scale, C) dask.array.Array
        Of the same type. Each chunk has all bands.
    """
    if any(map(math.isnan, array.shape)):
        raise UsageError("the array's size is unknown; call compute_chunk_sizes() on it")
    raster = describe_array(array.shape, array.dtype)
    options = replace(options, threads=options.threads or 1)
    pixels = (array if array.ndim == 3 else array[..., None]).rechunk({2: -1})
    blank = np.broadcast_to(np.zeros((), raster.dtype), raster.shape)
    pipelines = _possible_pipelines(raster, blank, options)
    down, across = (_plan_axis(axis, pixels, raster, pipelines, options) for axis in (0, 1))

    head = pixels[: len(Probe(raster, blank).head)]
    upscaler = delayed(partial(Upscaler, raster, options=options))(head)
    output: da.Array = da.map_blocks(
        partial(_upscale_chunk, down, across),
        _with_halos(_with_halos(pixels, down, axis=0), across, axis=1),
        upscaler,
        name=f"upscale-{upscaler.key}",
        chunks=(tuple(map(len, down.chunks)), tuple(map(len, across.chunks)), raster.bands),
        meta=np.empty((0, 0, 0), array.dtype),
    )
    return output if array.ndim == 3 else output[..., 0]


def _possible_pipelines(raster: Raster, blank: NDArray[Any], options: Options) -> list[Pipeline]:
    """List a pipeline for each kind of source, since only the pixels will tell which applies."""
    pipelines = [Upscaler(raster, blank, options).pipeline]
    for kind in SOURCE_KINDS if options.source == "auto" else ():
        with suppress(UsageError):  # The model has no regressors for it.
            pipelines.append(Upscaler(raster, blank, replace(options, source=kind)).pipeline)
    return pipelines


def _plan_axis(
    axis: int, pixels: da.Array, raster: Raster, pipelines: list[Pipeline], options: Options
) -> _Axis:
    old, new = raster.shape[axis], output_raster(raster, options).shape[axis]
    edges = sorted({0, *(edge * new // old for edge in itertools.accumulate(pixels.chunks[axis]))})
    chunks = [
        range(start, min(start + _LONGEST_SIDE, stop))
        for first, stop in itertools.pairwise(edges)
        for start in range(first, stop, _LONGEST_SIDE)
    ]
    needs = []
    for chunk in chunks:
        window = (chunk, range(1)) if axis == 0 else (range(1), chunk)
        spans = (pipeline.needs(*window)[axis] for pipeline in pipelines)
        read = np.concatenate([fold(span, old, options.edges) for span in spans])
        needs.append(range(read.min(), read.max() + 1))
    return _Axis(chunks, needs)


def _with_halos(pixels: da.Array, plan: _Axis, *, axis: int) -> da.Array:
    """Give each of the output's chunks one overlapping chunk of input."""
    parts = (pixels[(*[slice(None)] * axis, slice(span.start, span.stop))] for span in plan.needs)
    joined: da.Array = da.concatenate([part.rechunk({axis: -1}) for part in parts], axis)
    return joined


def _upscale_chunk(
    down: _Axis, across: _Axis, pixels: NDArray[Any], upscaler: Upscaler, block_id: tuple[int, ...]
) -> NDArray[Any]:
    row, column, _ = block_id
    part = _Part(pixels, down.needs[row].start, across.needs[column].start)
    rows, columns = down.chunks[row], across.chunks[column]
    output = upscaler.window(part, slice(rows.start, rows.stop), slice(columns.start, columns.stop))
    return output.astype(pixels.dtype, copy=False)
