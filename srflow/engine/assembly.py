"""Put the stages in order for one image."""

import copy
import dataclasses
import functools
import math
from collections.abc import Sequence
from fractions import Fraction

from srflow import stages
from srflow.common.raster import Raster, white
from srflow.engine.diagnosis import Diagnosis
from srflow.engine.passes import Passes
from srflow.engine.pipeline import Pipeline
from srflow.methods.method import Method, PassInput
from srflow.methods.registry import get_method, plugins
from srflow.options import Options
from srflow.stages import Stage
from srflow.stages.base import Zoom
from srflow.stages.measures import JPEG_GRADES
from srflow.stages.premultiplying import Premultiply, Unpremultiply
from srflow.stages.resample import Nearest
from srflow.stages.restoration import DamageKind

_CACHED_PIPELINES = 6  # Each holds its model, which may be large.


@dataclasses.dataclass(frozen=True)
class _Treatment:
    """The part of a diagnosis and of the options that decides on the stages."""

    layers_kind: str
    gain: float
    artwork: bool
    jpeg: str | None  # Its grade.
    noise: bool
    denoise: float


def assemble(
    raster: Raster, zoom: Zoom, options: Options, passes: Passes, diagnosis: Diagnosis
) -> Pipeline:
    """Return the pipeline from ``pixels`` to ``output``, with the plugins' changes."""
    if passes.kernel is None:
        return Pipeline([Nearest(zoom)])
    any_size = dataclasses.replace(raster, height=0, width=0, quantisation=None)
    measures = diagnosis.measures
    artwork, noise = bool(measures.artwork), bool(measures.noise)
    jpeg = max((damage.grade for damage in measures.jpeg), key=JPEG_GRADES.index, default=None)
    treatment = _Treatment(
        diagnosis.layers_kind, diagnosis.gain, artwork, jpeg, noise, options.denoise
    )
    standard = _standard_pipeline(any_size, zoom, passes, treatment)
    if (hook := plugins().hook.srflow_stages).get_hookimpls():
        chain = list(map(copy.copy, standard.stages))  # Other images share the stages themselves.
        hook(stages=chain, raster=raster, options=options)
        if list(map(_state, chain)) != list(map(_state, standard.stages)):
            return Pipeline(chain)
    # The stages would change hidden colour and round the largest integers, for nothing.
    is_unchanged = zoom[0] == zoom[1] == 1 and not (jpeg or noise)
    return Pipeline([Nearest(zoom)]) if is_unchanged else standard


def _state(stage: Stage) -> tuple[type, dict[str, int]]:
    """Return what a stage shares with its copy until a hook changes that."""
    return type(stage), {name: id(value) for name, value in vars(stage).items()}


# Images of one kind share a pipeline: for a thumbnail, making one takes as long as running it.
@functools.lru_cache(maxsize=_CACHED_PIPELINES)
def _standard_pipeline(
    raster: Raster, enlargement: Zoom, passes: Passes, treatment: _Treatment
) -> Pipeline:
    assert passes.kernel is not None
    opaque = white(raster.dtype) if raster.alpha else None
    chain: list[Stage] = [stages.ToFloat()]
    restorer = get_method(passes.restorer)
    if treatment.jpeg:
        chain += restoring_jpeg(restorer, treatment.jpeg)
    if treatment.noise:
        removed = 1 if passes.models else treatment.denoise
        chain += _remove_damage("noise", restorer.restore("noise"), removed)
    chain += _enlarge(
        passes,
        treatment,
        PassInput(
            raster.rgb,
            treatment.gain,
            opaque,
            artwork=treatment.artwork,
            compressed=bool(treatment.jpeg),
        ),
    )
    reached = Fraction(math.prod(model.scale for model in passes.models))
    if not passes.models or enlargement != (reached, reached):
        rest = enlargement[0] / reached, enlargement[1] / reached
        chain.append(stages.Resample(rest, passes.kernel))

    chain.append(stages.Quantise(raster.dtype))
    if opaque is not None and min(enlargement) < 1:
        chain[-2:-1] = _weighted_by_alpha(chain[-2], raster, opaque)
    elif opaque is not None:
        premultiplied = raster.alpha == "premultiplied"
        chain.insert(1, stages.RevealColour(_reach(chain), opaque, premultiplied=premultiplied))
        finish = stages.FinishAlpha(enlargement, opaque, premultiplied=premultiplied)
        chain.insert(len(chain) - premultiplied, finish)
    if raster.nodata is not None or raster.dtype.kind == "f":
        chain.insert(1, stages.FillHoles(_reach(chain), raster.nodata, rgb=raster.rgb))
        chain.append(stages.RestoreHoles(enlargement, raster.nodata, rgb=raster.rgb))
    return Pipeline(chain)


def restoring_jpeg(restorer: Method, grade: str) -> list[Stage]:
    """Return the stages that take the artefacts of one of `JPEG_GRADES` out of ``image``."""
    return _remove_damage("jpeg", [stages.DamageActivity(), *restorer.restore(grade)], 1)


def _remove_damage(kind: DamageKind, restoring: Sequence[Stage], share: float) -> list[Stage]:
    """Return the stages that find the ``damage`` of ``image``, and take a share of it out."""
    return [
        stages.DescribeDamage(kind),
        *restoring,
        stages.ExtractDamage(kind),
        stages.AddDamage(-share),
    ]


def _enlarge(passes: Passes, treatment: _Treatment, given: PassInput) -> list[Stage]:
    """Return the passes. Grain that is kept bypasses their layers, and is enlarged by bicubic."""
    chain: list[Stage] = []
    grain = 1 - treatment.denoise if treatment.noise else 0
    for number, model in enumerate(passes.models, 1):
        is_last = number == len(passes.models)
        if grain and is_last:
            chain.append(stages.AddDamage(grain, writes="grainy"))
            given = dataclasses.replace(given, base="grainy")
        elif grain:
            chain.append(stages.Bicubic(model.scale, reads="damage", writes="damage"))
        # The first pass leaves a clean image, whatever it was given.
        source_kind = treatment.layers_kind if number == 1 else "clean"
        chain += passes.method.enlarge(model, dataclasses.replace(given, source_kind=source_kind))
    return chain


def _weighted_by_alpha(reduction: Stage, raster: Raster, opaque: float) -> list[Stage]:
    """Surround a reduction. Premultiplied colour is divided too, so that it stays within alpha."""
    multiply = Premultiply(opaque)
    divide = Unpremultiply(opaque, clips_colour=raster.dtype.kind != "f")
    is_straight = raster.alpha == "straight"
    return [multiply, reduction, divide] if is_straight else [reduction, divide, multiply]


def _reach(chain: list[Stage]) -> int:
    """Return how far the effect of an input pixel reaches. A fractional scale may add one."""
    return Pipeline(chain).halo + 1
