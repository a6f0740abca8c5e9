"""Choose the models and put the stages in order for one image."""

import dataclasses
import functools
import itertools
import math
import threading
import weakref
from collections.abc import Sequence
from fractions import Fraction

from srflow import stages
from srflow.engine.pipeline import Pipeline
from srflow.errors import ModelError, UsageError
from srflow.methods.method import Method
from srflow.methods.model import Layer, Model
from srflow.methods.own_model import method_name, own_model
from srflow.methods.registry import get_method, method_names, plugins
from srflow.options import Options
from srflow.raster import Raster, white
from srflow.stages import Stage
from srflow.stages.base import Zoom

_KEPT = 4  # Pipelines. Each holds its model, which may be large.

_built: weakref.WeakKeyDictionary[Layer, dict[Method, Sequence[Stage]]] = (
    weakref.WeakKeyDictionary()
)
_building = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Passes:
    """A method, and the models that it applies one after the other."""

    method: Method
    models: tuple[Model, ...]


def plan_passes(options: Options, scale: float) -> Passes:
    """Return the fewest passes that reach `scale`, and of those the ones that overshoot least."""
    model = own_model(options)
    if model and model.method not in method_names():
        raise ModelError(f"the model needs the method {model.method!r}; install its plugin")
    method = get_method(method_name(options))
    if not method.needs_model:
        return Passes(method, ())
    available = (model.scale,) if model else method.shipped_scales[::-1]
    if not available:
        raise UsageError(
            f"the method {method.name!r} ships no model; make one with `srflow train` "
            "and pass it with --model"
        )
    for count in itertools.count():
        chains = itertools.combinations_with_replacement(available, count)
        if enough := [chain for chain in chains if math.prod(chain) >= scale]:
            break
    chain = min(enough, key=math.prod)
    return Passes(method, tuple(model or method.shipped(step) for step in chain))


def layer_stages(method: Method, model: Model, source: str) -> list[Stage]:
    """Return the stages of a model's layers for a kind of source, built once and then kept."""
    result: list[Stage] = []
    with _building:
        for layer in model.layers.get(source) or next(iter(model.layers.values())):
            built = _built.setdefault(layer, {})
            if method not in built:
                built[method] = method.stages(layer, model.scale)
            result += built[method]
    return result


def assemble(
    raster: Raster, target: Raster, options: Options, passes: Passes, source: str, gain: float
) -> Pipeline:
    """Return the pipeline from ``pixels`` to ``output``, after the plugins have had their say."""
    enlargement = Fraction(target.height, raster.height), Fraction(target.width, raster.width)
    any_size = dataclasses.replace(raster, height=0, width=0, jpeg_table=None)
    standard = _standard_pipeline(any_size, enlargement, passes, source, gain)
    chain = list(standard.stages)
    plugins().hook.srflow_stages(stages=chain, raster=raster, options=options)
    return standard if tuple(chain) == standard.stages else Pipeline(chain)


# Images of one kind share a pipeline: for a thumbnail, making one takes as long as running it.
@functools.lru_cache(maxsize=_KEPT)
def _standard_pipeline(
    raster: Raster, enlargement: Zoom, passes: Passes, source: str, gain: float
) -> Pipeline:
    opaque = white(raster.dtype) if raster.alpha else None
    chain: list[Stage] = [stages.ToFloat()]
    for number, model in enumerate(passes.models):
        chain += [
            stages.ColourSplit(rgb=raster.rgb, gain=gain, opaque=opaque),
            stages.Gradients(),
            # The first pass leaves a clean image, whatever it was given.
            *layer_stages(passes.method, model, "clean" if number else source),
            stages.Bicubic(model.scale),
            stages.ColourMerge(model.scale, rgb=raster.rgb, gain=gain),
        ]
    reached = Fraction(math.prod(model.scale for model in passes.models))
    if not passes.models or enlargement != (reached, reached):
        rest = enlargement[0] / reached, enlargement[1] / reached
        chain.append(stages.Bicubic(rest, writes="image"))

    chain.append(stages.Quantise(raster.dtype))
    if opaque is not None:
        premultiplied = raster.alpha == "premultiplied"
        chain.insert(1, stages.RevealColour(_reach(chain), opaque, premultiplied=premultiplied))
        finish = stages.FinishAlpha(enlargement, opaque, premultiplied=premultiplied)
        chain.insert(len(chain) - premultiplied, finish)
    if raster.nodata is not None or raster.dtype.kind == "f":
        chain.insert(1, stages.FillHoles(_reach(chain), raster.nodata, rgb=raster.rgb))
        chain.append(stages.RestoreHoles(enlargement, raster.nodata, rgb=raster.rgb))
    return Pipeline(chain)


def _reach(chain: list[Stage]) -> int:
    """Return how far an input pixel can make itself felt. A fractional scale may add one."""
    return Pipeline(chain).halo + 1
