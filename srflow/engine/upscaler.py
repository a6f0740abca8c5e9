"""The engine behind every interface: settle what depends on the whole image, then tile."""

import dataclasses
import math
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srflow.common.raster import Pixels, Raster
from srflow.common.sizing import Sizing
from srflow.engine.assembly import assemble
from srflow.engine.bands import all_bands, band_groups
from srflow.engine.binning import UNBINNED, BinnedPixels, bin_size, binned_raster
from srflow.engine.diagnosis import check_source, diagnose
from srflow.engine.passes import Passes, plan_passes
from srflow.engine.pipeline import Pipeline
from srflow.engine.tiling import Tiler, fold
from srflow.methods.own_model import own_model
from srflow.methods.registry import plugins
from srflow.options import Options
from srflow.probe import Probe
from srflow.stages.measures import Measures, Noise

#: The side of a tile at the last pass's input. Larger ones gain nothing but outgrow the caches.
_TILE = 320
_TILE_PER_HALO = 6  # A smaller tile would spend most of its time on its halo.
_LARGEST_TILE = 1024
_REDUCED_TILE = 640  # The kernel makes 64 columns at once, so a reduction needs more input.
_LARGEST_OUTPUT_TILE = 2048

#: A JPEG's halo takes whole blocks, so its tiles grow up to this side, while enough are left to
#: share out and all threads together hold no more than two of that size.
_JPEG_TILE, _TILES_PER_THREAD = 512, 16


class Upscaler:
    """Upscales one image, whole or in parts. It can be pickled.

    Parameters
    ----------
    raster : Raster
    pixels : (height, width, bands) ndarray, or anything that is sliced like one
        At most the `probed_rows` are read here.
    options : Options

    Attributes
    ----------
    output : Raster
    zoom : (Fraction, Fraction)
        Down and across.
    method, source_kind : str
        The method, and the kind of source that the image is taken for.
    noise : float or None
        The standard deviation of the noise, in the image's own units, if any is treated.
    """

    def __init__(self, raster: Raster, pixels: Pixels, options: Options) -> None:
        self._sizing = sizing = plan_size(raster, options)
        self.output = sizing.output
        self.zoom = zoom = sizing.down.zoom, sizing.across.zoom
        passes, probe = plan_passes(options, self._scale), Probe(raster, pixels)
        self._planned: Passes | None = passes
        self._bins = (bin_size(zoom[0]), bin_size(zoom[1])) if passes.kernel else UNBINNED
        self._zoom = zoom[0] * self._bins[0], zoom[1] * self._bins[1]
        if self._bins != UNBINNED:  # Such a reduction leaves no noise to remove.
            options = dataclasses.replace(options, denoise=0.0)
        if raster.alpha and not (options.alpha == "coverage" and probe.alpha_is_plausible()):
            # The band is data, so it must hide no pixel from the probe either.
            raster = dataclasses.replace(raster, alpha=None)
            probe = Probe(raster, pixels)
        self.raster, self.options = raster, options
        self.method = passes.method.name
        self._diagnosis = diagnose(probe, passes, options)
        self.source_kind = self._diagnosis.source_kind
        self.noise = max((each.sigma for each in self._diagnosis.measures.noise), default=None)
        self._built: Tiler | None = None

    def strips(self, pixels: Pixels) -> Generator[NDArray[Any]]:
        """Yield the output from top to bottom, as fresh ``(rows, width, bands)`` arrays.

        It reads windows of one width whose top never moves up, on the caller's thread.
        """
        return self._tiler.strips(
            self._binned(pixels), self._sizing.down.kept, self._sizing.across.kept
        )

    def window(self, pixels: Pixels, rows: slice, columns: slice) -> NDArray[Any]:
        """Return a ``(rows, columns, bands)`` part of the output, reading only what it needs."""
        down, across = self._sizing.down.kept[rows], self._sizing.across.kept[columns]
        return self._tiler.window(self._binned(pixels), down, across)

    @property
    def pipeline(self) -> Pipeline:
        """The stages that each tile goes through."""
        return self._tiler.pipeline

    def reads(self, axis: int, spans: Iterable[range]) -> list[range]:
        """Return the input that each span of the output needs."""
        return self._reads([self.pipeline], axis, spans)

    def possible_reads(self, axis: int, spans: Iterable[range]) -> list[range]:
        """Return the input that each span of the output may need, whatever the pixels are."""
        return self._reads(self._possible_pipelines(), axis, spans)

    def _reads(self, pipelines: list[Pipeline], axis: int, spans: Iterable[range]) -> list[range]:
        size, reads = self._bins[axis], []
        start = (self._sizing.down, self._sizing.across)[axis].kept.start
        length = binned_raster(self.raster, self._bins).shape[axis]
        for span in spans:
            scaled = range(start + span.start, start + span.stop)
            needs = (pipeline.needs(scaled, scaled)[axis] for pipeline in pipelines)
            read = np.concatenate([fold(each, length, self.options.edges) for each in needs])
            reads.append(
                range(self.raster.shape[axis])[read.min() * size : (read.max() + 1) * size]
            )
        return reads

    def _possible_pipelines(self) -> list[Pipeline]:
        """Return pipelines that have between them the widest halo that any pixels could need."""
        passes, unknown = self._passes(), (Noise(band=0, rgb=False, level=1),)
        model = passes.models[0] if passes.models else None
        restores = self.options.denoise or (model and model.restorer)
        damage = unknown if restores else ()
        measures = Measures(artwork=(0,), jpeg=damage, noise=damage)
        cases = (
            dataclasses.replace(self._diagnosis, layers_kind=kind, measures=measures)
            for kind in (model.layers if model else ["clean"])
        )
        return [assemble(self.raster, self._zoom, self.options, passes, case) for case in cases]

    @property
    def _scale(self) -> float:
        return float(min(self.zoom))

    def _binned(self, pixels: Pixels) -> Pixels:
        return pixels if self._bins == UNBINNED else BinnedPixels(self.raster, pixels, self._bins)

    def _passes(self) -> Passes:
        return self._planned or plan_passes(self.options, self._scale)

    @property
    def _tiler(self) -> Tiler:
        self._built = self._built or self._build()
        return self._built

    def _build(self) -> Tiler:
        raster, options, passes = self.raster, self.options, self._passes()
        pipeline = assemble(raster, self._zoom, options, passes, self._diagnosis)
        # A plugin's stage may need all bands at once.
        divide = all_bands if plugins().hook.srflow_stages.get_hookimpls() else band_groups
        groups = divide(raster, self._diagnosis.measures)
        load = math.prod(model.scale for model in passes.models[:-1]) * math.sqrt(
            max(len(groups[0].bands) / 3, 1)
        )
        usual = max(_TILE if self._scale >= 1 else _REDUCED_TILE, _TILE_PER_HALO * pipeline.halo)
        if pipeline.block > 1:
            held = min(raster.height * raster.width / _TILES_PER_THREAD, 2 * _JPEG_TILE**2)
            usual = max(usual, min(int(math.sqrt(held / options.thread_count)), _JPEG_TILE))
        side = min(options.tile or max(usual / load, 16), max(_LARGEST_TILE / load, 16))
        side = min(math.ceil(side * min(self._zoom)), _LARGEST_OUTPUT_TILE)
        return Tiler(
            pipeline,
            binned_raster(raster, self._bins),
            side,
            options.edges,
            options.thread_count,
            groups,
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_built": None, "_planned": None}  # Both hold the models.


def upscale_pixels(raster: Raster, pixels: NDArray[Any], options: Options) -> NDArray[Any]:
    """Return the whole output for ``(height, width, bands)`` pixels."""
    return Upscaler(raster, pixels, options).window(pixels, slice(None), slice(None))


def plan_size(raster: Raster, options: Options) -> Sizing:
    """Settle the output's size, without reading a pixel."""
    return Sizing.plan(raster, options, nominal_scale(options))


def copies_pixels(options: Options) -> bool:
    """Tell whether the output has only values that the input has, so that codes stay codes."""
    return plan_passes(options, 1).kernel is None


def check_options(options: Options) -> None:
    """Raise now what would otherwise be raised for every image: a bad method, model or source."""
    passes = plan_passes(options, nominal_scale(options))
    check_source(passes, options.source)
    if model := own_model(options):
        for source_kind in model.layers:
            passes.method.layer_stages(model, source_kind)


def nominal_scale(options: Options) -> float:
    """Return the scale that holds where no target size is given."""
    return options.scale or (model.scale if (model := own_model(options)) else 2)
