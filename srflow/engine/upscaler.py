"""The engine behind every interface: settle what depends on the whole image, then tile."""

import dataclasses
import math
from collections.abc import Generator
from typing import Any

from numpy.typing import NDArray

from srflow.engine.assembly import assemble
from srflow.engine.diagnosis import check_source, diagnose
from srflow.engine.passes import Passes, plan_passes
from srflow.engine.pipeline import Pipeline
from srflow.engine.tiling import Tiler
from srflow.errors import UsageError
from srflow.methods.own_model import own_model
from srflow.options import MAX_SCALE, Options
from srflow.probe import Probe
from srflow.raster import Pixels, Raster
from srflow.stages.measures import Measures, Noise

#: The side of a tile at the last pass's input. Larger ones gain nothing but outgrow the caches.
_TILE = 256
_TILE_PER_HALO = 10  # A smaller tile would spend most of its time on its halo.
_LARGEST_TILE = 1024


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
    method, source : str
        The method, and the kind of source that the image is taken for.
    noise : float or None
        The standard deviation of the noise, in the image's own units, if any is treated.
    """

    def __init__(self, raster: Raster, pixels: Pixels, options: Options) -> None:
        self.options, self.output = options, output_raster(raster, options)
        self._scale = min(self.output.height / raster.height, self.output.width / raster.width)
        passes, probe = self._passes(), Probe(raster, pixels)
        self.method = passes.method.name
        self._diagnosis = diagnose(probe, passes, options)
        self.source = self._diagnosis.source_kind
        self.noise = max((each.sigma for each in self._diagnosis.measures.noise), default=None)
        covers = raster.alpha and options.alpha == "coverage" and probe.alpha_is_plausible()
        self.raster = raster if covers else dataclasses.replace(raster, alpha=None)
        self._built: Tiler | None = None

    def strips(self, pixels: Pixels) -> Generator[NDArray[Any]]:
        """Yield the output from top to bottom, as fresh ``(rows, width, bands)`` arrays.

        It reads full-width windows whose top never moves up, on the caller's thread.
        """
        return self._tiler.strips(pixels)

    def window(self, pixels: Pixels, rows: slice, columns: slice) -> NDArray[Any]:
        """Return a ``(rows, columns, bands)`` part of the output, reading only what it needs."""
        height, width, _ = self.output.shape
        return self._tiler.window(pixels, range(height)[rows], range(width)[columns])

    @property
    def pipeline(self) -> Pipeline:
        """The stages that each tile goes through."""
        return self._tiler.pipeline

    def possible_pipelines(self) -> list[Pipeline]:
        """Return pipelines that have between them the widest halo that any pixels could need."""
        passes, unknown = self._passes(), (Noise(band=0, rgb=False, level=1),)
        model = passes.models[0] if passes.models else None
        restores = self.options.denoise or (model and model.restorer)
        measures = Measures(jpeg=unknown, noise=unknown) if restores else Measures()
        cases = (
            dataclasses.replace(self._diagnosis, layers_kind=kind, artwork=True, measures=measures)
            for kind in (model.layers if model else ["clean"])
        )
        return [assemble(self.raster, self.output, self.options, passes, case) for case in cases]

    def _passes(self) -> Passes:
        return plan_passes(self.options, self._scale)

    @property
    def _tiler(self) -> Tiler:
        self._built = self._built or self._build()
        return self._built

    def _build(self) -> Tiler:
        raster, options, passes = self.raster, self.options, self._passes()
        pipeline = assemble(raster, self.output, options, passes, self._diagnosis)
        load = math.prod(model.scale for model in passes.models[:-1]) * math.sqrt(
            max(raster.bands / 2, 1)
        )
        usual = max(_TILE, _TILE_PER_HALO * pipeline.halo)
        side = min(options.tile or max(usual / load, 16), max(_LARGEST_TILE / load, 16))
        side = math.ceil(side * self._scale)
        return Tiler(
            pipeline,
            raster,
            self.output,
            side,
            options.edges,
            options.thread_count,
            self._diagnosis.measures,
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_built": None}


def upscale_pixels(raster: Raster, pixels: NDArray[Any], options: Options) -> NDArray[Any]:
    """Return the whole output for ``(height, width, bands)`` pixels."""
    return Upscaler(raster, pixels, options).window(pixels, slice(None), slice(None))


def output_raster(raster: Raster, options: Options) -> Raster:
    """Describe the output, without reading a pixel."""
    targets = ((options.height, raster.height), (options.width, raster.width))
    scale = min((new / old for new, old in targets if new), default=None) or nominal_scale(options)
    if not 1 <= scale <= MAX_SCALE:
        raise UsageError(
            f"the target size means a scale of {scale:.3g} for {raster.width} x {raster.height} "
            f"pixels; it must be from 1 to {MAX_SCALE}"
        )
    height, width = (math.floor(size * scale + 0.5) for size in (raster.height, raster.width))
    return dataclasses.replace(raster, height=height, width=width, jpeg_table=None)


def check_options(options: Options) -> None:
    """Raise now what would otherwise be raised for every image: a bad method, model or source."""
    passes = plan_passes(options, nominal_scale(options))
    check_source(passes, options.source)
    if model := own_model(options):
        for source in model.layers:
            passes.method.layer_stages(model, source)


def nominal_scale(options: Options) -> float:
    """Return the scale that holds where no target size is given."""
    return options.scale or (model.scale if (model := own_model(options)) else 2)
