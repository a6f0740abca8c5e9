"""How each shipped model is made."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import srflow
from srflow.training import TrainingSet
from srflow.training.damage import DAMAGES
from srflow.training.dataset import Progress
from srflow.training.degradation import MIXTURES
from srflow.training.everyday import for_everyday_use
from srflow.training.example import Example
from srflow.training.images import load_examples
from srflow.training.restoration import RestorationSet
from srflow_models import sets
from srflow_models.restored import restored_pairs
from srflow_models.tuning import Refit, Tuning, hard_edged_layers

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Recipe:
    """What to pass to `srflow.train`.

    Attributes
    ----------
    method : str
    sources : mapping of str to mapping
        The settings for each source, whose layers all go into one file.
    sets : tuple of str
        Folders of the training data.
    preset : str, optional
    artwork : int
        How many drawn pages of text and line art to add.
    """

    method: str
    sources: Mapping[str, Settings] = field(default_factory=lambda: {"bicubic": {}})
    sets: tuple[str, ...] = sets.LUMA_SETS
    preset: str | None = None
    artwork: int = 0

    def build(self, data: Path, scale: int, threads: int, progress: Progress) -> srflow.Model:
        """Train on the sets in the folder `data`."""
        images = [*sets.photographs(data, self.sets), *sets.pages(self.artwork)]
        layers: dict[str, Any] = {}
        records = {}
        for source, settings in self.sources.items():
            model = srflow.train(
                images,
                self.method,
                scale,
                preset=self.preset,
                source=source,
                settings=settings,
                hold_out=False,
                threads=threads,
                progress=progress,
            )
            layers |= model.layers
            records[source] = model.training
        record = {"data": self.sets, "artwork": self.artwork, "sources": records}
        return dataclasses.replace(model, layers=layers, training=record)


@dataclass(frozen=True)
class EverydayRecipe:
    """How ``jor`` and ``cascade`` are made: on luma first, and then tuned on colour and artwork.

    Attributes
    ----------
    start : Recipe
    clean : mapping of int to sequence of Tuning
        For clean images, at each scale, one after the other.
    restorer : mapping of str to mapping
        The settings for each kind of damage.
    refits : mapping of str to Refit
        For each kind of the restorer's layers, one after the other.
    restored : mapping of int to Tuning
        At some scales, turns a copy of the clean layers into ones for heavily compressed JPEGs.
    """

    start: Recipe
    clean: Mapping[int, Sequence[Tuning]]
    restorer: Mapping[str, Settings]
    refits: Mapping[str, Refit]
    restored: Mapping[int, Tuning] = field(default_factory=dict)

    def build(self, data: Path, scale: int, threads: int, progress: Progress) -> srflow.Model:
        """Train on the sets in the folder `data`. The scale 1 gives the restorer."""
        if scale == 1:
            return self._build_restorer(data, threads, progress)
        model = self.tune(self.start.build(data, scale, threads, progress), data, threads, progress)
        return self.adapt(model, data, threads, progress) if scale in self.restored else model

    def tunings(self, scale: int) -> dict[str, Sequence[Tuning]]:
        """Return the tunings for each kind of source."""
        return {"clean": self.clean[scale], **_RARER_TUNINGS}

    def tune(
        self, start: srflow.Model, data: Path, threads: int, progress: Progress
    ) -> srflow.Model:
        """Take the second step."""
        method, scale = srflow.get_method(start.method), start.scale
        examples = _examples(sets.for_tuning(data), scale, progress)
        layers = {}
        for kind, tunings in self.tunings(scale).items():
            crops = TrainingSet(examples, scale, MIXTURES[kind], threads=threads, progress=progress)
            layers[kind] = list(start.layers[kind])
            for tuning in tunings:
                layers[kind] = tuning.apply(method, layers[kind], crops)
        layers["hard"] = hard_edged_layers(method, examples, scale, threads, progress)
        return self.finish(start, layers)

    def finish(self, start: srflow.Model, layers: Mapping[str, Any]) -> srflow.Model:
        """Return the model of the tuned `layers`, with the record of both steps."""
        records, tunings = start.training["sources"], self.tunings(start.scale)
        record = {
            "data": sets.TUNING_SETS,
            "tunings": {
                kind: list(map(dataclasses.asdict, each)) for kind, each in tunings.items()
            },
            "start": {**start.training, "sources": {kind: records[kind] for kind in tunings}},
        }
        model = srflow.Model(start.method, start.scale, layers, record)
        return for_everyday_use(model, only_reduced=True)

    def adapt(
        self, model: srflow.Model, data: Path, threads: int, progress: Progress
    ) -> srflow.Model:
        """Add the layers for restored JPEGs, which learn from the method's shipped restorer."""
        method, scale = srflow.get_method(model.method), model.scale
        examples = _examples(sets.for_restoring(data), scale, progress)
        sharp = TrainingSet(examples, scale, MIXTURES["clean"], threads=threads, progress=progress)
        tuning = self.restored[scale]
        layers = tuning.apply(method, model.layers["clean"], restored_pairs(method, sharp))
        model = dataclasses.replace(
            model,
            layers={**model.layers, "restored": layers},
            training={**model.training, "restored": dataclasses.asdict(tuning)},
        )
        return for_everyday_use(model, only_reduced=True)

    def _build_restorer(self, data: Path, threads: int, progress: Progress) -> srflow.Model:
        examples = _examples(sets.for_restoring(data), 1, progress)
        method = srflow.get_method(self.start.method)

        def crops(damage: str) -> TrainingSet:
            return RestorationSet(examples, DAMAGES[damage], threads=threads, progress=progress)

        layers = {kind: method.train(crops(kind), **each) for kind, each in self.restorer.items()}
        for kind, refit in self.refits.items():
            layers[kind] = refit.apply(method, layers[refit.start], crops)
        return self.finish_restorer(layers)

    def finish_restorer(self, layers: Mapping[str, Any]) -> srflow.Model:
        """Return the restorer of these `layers`, with the record of their training."""
        refits = {kind: dataclasses.asdict(each) for kind, each in self.refits.items()}
        record = {"data": sets.COLOUR_SETS, "settings": self.restorer, "refits": refits}
        return for_everyday_use(
            srflow.Model(self.start.method, 1, layers, record), only_reduced=False
        )


def _examples(images: sets.Images, scale: int, progress: Progress) -> list[Example]:
    unpaired = [(image, None) for image in images]
    return load_examples(unpaired, scale, stretch=True, progress=progress)


def _twice(tuning: Tuning, *, margin: float) -> list[Tuning]:
    """Return two rounds of a tuning. The second, from the full step size again, gains 0.01 dB."""
    return [dataclasses.replace(tuning, narrow=True), dataclasses.replace(tuning, margin=margin)]


_RARER_TUNINGS = {
    kind: [Tuning((threshold,))]
    for kind, threshold in {"sharp": 0.012, "aliased": 0.012, "soft": 0.01}.items()
}

#: Clean images are the most common, so they get the largest models.
RECIPES = {
    "jor": EverydayRecipe(
        Recipe(
            "jor",
            {"clean": {"regressors": 1024, "patches": 400_000_000, "threshold": 0}}
            | {
                kind: {"regressors": 384, "patches": 50_000_000, "threshold": 0}
                for kind in _RARER_TUNINGS
            },
            artwork=16,
        ),
        clean={
            2: [Tuning((0.018,), patches=300_000_000, lr_scale=0.35, margin=2.0, narrow=True)],
            3: _twice(Tuning((0.024,), patches=200_000_000, lr_scale=0.3), margin=1.85),
            4: _twice(Tuning((0.026,), patches=200_000_000, lr_scale=0.3), margin=1.8),
        },
        restorer={
            "jpeg": {"regressors": 512, "features": 24, "patches": 80_000_000},
            "jpeg-fine": {"regressors": 512, "features": 16, "patches": 120_000_000},
            "noise": {"regressors": 512, "features": 24, "patches": 60_000_000},
        },
        refits={
            "jpeg": Refit("jpeg", "jpeg-coarse", patches=80_000_000, lr_scale=0.4),
            "jpeg-fine": Refit(
                "jpeg-fine", "jpeg-fine-any-chroma", 300_000_000, 0.6, threshold=0.045
            ),
            "noise": Refit("noise"),
        },
    ),
    "cascade": EverydayRecipe(
        Recipe(
            "cascade",
            {
                "clean": {"layers": 4, "regressors": 256, "patches": 200_000_000},
                "sharp": {"layers": 3, "regressors": 64, "patches": 20_000_000},
                "aliased": {"layers": 3, "regressors": 64, "patches": 60_000_000},
                "soft": {"layers": 3, "regressors": 64, "patches": 20_000_000},
            },
            artwork=16,
        ),
        clean={
            2: [
                Tuning((0.028,), patches=130_000_000, lr_scale=0.35, added=1),
                Tuning((0.022, 0.02, 0.019, 0.018), patches=140_000_000, margin=1.7, narrow=True),
            ],
            3: _twice(Tuning((0.024, 0.023, 0.021, 0.019), 120_000_000, 0.3), margin=1.72),
            4: _twice(Tuning((0.024, 0.023, 0.021, 0.019), 120_000_000, 0.3), margin=1.95),
        },
        restorer={
            "jpeg": {"layers": 5, "regressors": 512, "patches": 300_000_000},
            "noise": {"layers": 5, "regressors": 256, "patches": 150_000_000},
        },
        refits={
            "jpeg-fine": Refit("jpeg", "jpeg-fine", patches=40_000_000, threshold=0.008),
            "jpeg": Refit("jpeg", "jpeg-coarse", patches=180_000_000),
            "jpeg-heavy": Refit("jpeg", "jpeg-heavy", patches=240_000_000, lr_scale=0.3),
            "noise": Refit("noise"),
        },
        restored={2: Tuning((0.022, 0.02, 0.019, 0.018), 140_000_000, lr_scale=0.3, margin=1.7)},
    ),
}
