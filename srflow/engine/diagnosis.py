"""Decide, from the probe and the options, which layers an image gets and what they are told."""

import dataclasses

import numpy as np

from srflow.engine.passes import Passes
from srflow.errors import ModelError, UsageError
from srflow.methods.registry import get_method
from srflow.options import Options
from srflow.probe import Probe
from srflow.probe.compression import KINDS as JPEG_KINDS
from srflow.stages.measures import Measures, Noise

#: Artwork is flat nearly everywhere, so its faint patches cost little, and their specks would show.
_ARTWORK_CONTRAST = 1 / 4

_GRAIN_MARGIN = 0.2


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    """What holds for the whole image.

    Attributes
    ----------
    source_kind : str
        As the user named it, or as it is reported.
    layers_kind : str
        The kind whose layers the first pass uses.
    gain : float
        Multiplies the planes that the layers see.
    artwork : bool
        Whether flat grounds are to be kept exactly flat.
    measures : Measures
    """

    source_kind: str
    layers_kind: str
    gain: float
    artwork: bool
    measures: Measures


def check_source(passes: Passes, source: str) -> None:
    """Refuse a kind of source that neither the model nor its restorer serves."""
    if passes.models:
        model = passes.models[0]
        kinds = dict.fromkeys([*model.layers, *(JPEG_KINDS if model.restorer else ())])
        if source not in ("auto", *kinds):
            raise UsageError(
                f"this {passes.method.name} model has no regressors for the source {source!r}, "
                f"only for {', '.join(kinds)}"
            )


def _overstated(noise: Noise, denoise: float) -> Noise:
    """Have a restorer take out more where that is put back: what it leaves would be sharpened."""
    factor = 1 + _GRAIN_MARGIN * (1 - denoise)
    return dataclasses.replace(noise, level=noise.level * factor, growth=noise.growth * factor)


def diagnose(probe: Probe, passes: Passes, options: Options) -> Diagnosis:
    """Ask the probe what these passes need to know, and no more."""
    check_source(passes, options.source)
    if not get_method(passes.restorer).has_restorer:
        raise ModelError(f"the method {passes.restorer!r} has no restorer")
    named, denoises = options.source, options.denoise > 0
    model = passes.models[0] if passes.models else None
    kinds = list(model.layers) if model else ["clean"]
    restores = named != "clean" and bool(model.restorer if model else denoises)
    gain = probe.gain(options.value_range, exact=passes.method.needs_range)

    with np.errstate(all="ignore"):  # Holes travel as NaN.
        jpeg = probe.artefacts(named) if restores else ()
        noise = probe.noise(certain=denoises) if restores or denoises else ()
        noise = tuple(_overstated(each, options.denoise) for each in noise)
        kind = named
        if named == "auto":
            kind = probe.source(noisy=bool(noise)) if restores or len(kinds) > 1 else kinds[0]
            kind = kind if kind in kinds or (restores and kind in JPEG_KINDS) else kinds[0]
        choices = (probe.variety(kind), kind) if restores else (kind,)
        layers_kind = next((each for each in choices if each in kinds), kinds[0])

        contrasts, flat = [1.0], [False]
        if model and any(layer.threshold for each in model.layers.values() for layer in each):
            contrasts = probe.contrasts()
            flat = (
                probe.artwork()
                if model.restorer and not (jpeg or noise)
                else [False] * len(contrasts)
            )
            if probe.raster.rgb and model.colours:  # The three planes of colour go by the luma.
                contrasts, flat = contrasts[:1] * 2 + contrasts, flat[:1] * 2 + flat
    artwork = tuple(np.flatnonzero(flat).tolist())
    contrasts = (gain * np.where(flat, _ARTWORK_CONTRAST, 1) * contrasts).tolist()
    measures = Measures(tuple(contrasts), artwork, jpeg, noise)
    return Diagnosis(kind, layers_kind, gain, bool(artwork), measures)
