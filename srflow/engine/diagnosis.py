"""Decide, from the probe and the options, which layers an image gets and what they are told."""

import dataclasses

import numpy as np

from srflow.engine.passes import Passes
from srflow.errors import UsageError
from srflow.methods.model import Model
from srflow.options import Options
from srflow.probe import Probe
from srflow.probe.compression import KINDS as JPEG_KINDS
from srflow.stages.measures import Measures, Noise

#: Artwork gets a lower contrast, so that fewer patches are skipped. That costs little, as most of
#: it is flat, and skipping would leave visible specks.
_ARTWORK_CONTRAST = 1 / 4

_GRAIN_MARGIN = 0.2  # See `_overstated`.

#: Multiplies the contrast of pure noise, so that patches within three sigma are skipped.
_GRAIN_CONTRAST = 60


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
    measures : Measures
    """

    source_kind: str
    layers_kind: str
    gain: float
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


@np.errstate(all="ignore")  # The probe marks holes by NaN.
def diagnose(probe: Probe, passes: Passes, options: Options) -> Diagnosis:
    """Ask the probe what these passes need to know, and no more."""
    check_source(passes, options.source)
    named, denoises = options.source, options.denoise > 0
    model = passes.models[0] if passes.models else None
    kinds = list(model.layers) if model else ["clean"]
    restores = named != "clean" and bool(model.restorer if model else denoises)
    jpeg = probe.artefacts(named) if restores else ()
    noise = probe.noise(certain=denoises) if restores or denoises else ()

    kind = named
    if named == "auto":
        kind = probe.source_kind(noisy=bool(noise)) if restores or len(kinds) > 1 else kinds[0]
        kind = kind if kind in kinds or (restores and kind in JPEG_KINDS) else kinds[0]
    choices = [probe.layers_kind(kind), kind] if restores else [kind]
    if kind == "jpeg-low" and any(each.grade == "jpeg-heavy" for each in jpeg):
        choices.insert(0, "restored")
    layers_kind = next((each for each in choices if each in kinds), kinds[0])

    gain = probe.gain(options.value_range, exact=passes.method.needs_range)
    contrasts, artwork = _contrasts_and_artwork(
        probe, model, is_clean=not (jpeg or noise), is_hard=layers_kind == "hard"
    )
    if noise and not denoises and "sharp" in kinds and probe.is_blank():
        # The image is only grain. `sharp` has no linear layer, so skipping leaves it to bicubic.
        noise, layers_kind = (), "sharp"
        contrasts = [_GRAIN_CONTRAST * each for each in contrasts]
    noise = tuple(_overstated(each, options.denoise) for each in noise)
    measures = Measures(tuple(gain * each for each in contrasts), artwork, jpeg, noise)
    return Diagnosis(kind, layers_kind, gain, measures)


def _contrasts_and_artwork(
    probe: Probe, model: Model | None, *, is_clean: bool, is_hard: bool
) -> tuple[list[float], tuple[int, ...]]:
    """Return the contrast of each plane that the layers see, and the planes that are artwork."""
    if not (model and any(layer.threshold for each in model.layers.values() for layer in each)):
        return [1.0], ()
    contrasts = probe.contrasts()
    artwork = [False] * len(contrasts)
    if model.restorer and is_clean:
        artwork = [is_hard or each for each in probe.artwork()]
    if probe.raster.rgb and model.colours:  # All three colour planes go by the luma.
        contrasts, artwork = 2 * contrasts[:1] + contrasts, 2 * artwork[:1] + artwork
    planes = tuple(plane for plane, is_artwork in enumerate(artwork) if is_artwork)
    for plane in planes:
        contrasts[plane] *= _ARTWORK_CONTRAST
    return contrasts, planes


def _overstated(noise: Noise, denoise: float) -> Noise:
    """Raise the level of grain that is to be kept.

    The restorer then takes all of it out, and it is added again after the layers. Any that the
    restorer missed would be sharpened.
    """
    factor = 1 + _GRAIN_MARGIN * (1 - denoise)
    return dataclasses.replace(noise, level=noise.level * factor, growth=noise.growth * factor)
