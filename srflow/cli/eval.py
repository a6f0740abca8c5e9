"""``srflow eval``."""

import dataclasses
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from srflow.options import Options


def contestant_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the repeatable options --method and --model."""
    model_file = click.Path(exists=True, dir_okay=False, path_type=Path)
    methods = click.option("-m", "--method", "methods", multiple=True, metavar="NAME")
    models = click.option("--model", "models", multiple=True, type=model_file)
    return methods(models(command))


def contestants(
    methods: tuple[str, ...], models: tuple[Path, ...], **common: Any
) -> Iterator[tuple[str, Options]]:
    """Yield a label and checked options for each method and model."""
    from srflow.engine.upscaler import check_options

    named = [(name, Options(method=name, **common)) for name in methods]
    for label, options in named + [(path.name, Options(model=path, **common)) for path in models]:
        check_options(options)
        yield label, options


@click.command("eval")
@click.argument("sets", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@contestant_options
@click.option(
    "-s",
    "--scale",
    "scales",
    type=click.IntRange(2, 8),
    multiple=True,
    help="[default: a model's own, else 2]",
)
@click.option("--source", default="auto", show_default=True, metavar="KIND")
@click.option("-j", "--threads", type=int, metavar="COUNT", help="[default: all cores]")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each score.")
def command(
    sets: tuple[Path, ...],
    methods: tuple[str, ...],
    models: tuple[Path, ...],
    scales: tuple[int, ...],
    as_json: bool,
    **common: Any,
) -> None:
    """Score methods on SETS of sharp images, as the papers do.

    Each image's luma is shrunk with MATLAB's bicubic, upscaled, and compared with itself.
    Repeat --method, --model and --scale to get a table. The default method is jor.
    """
    from srflow.engine.upscaler import nominal_scale
    from srflow.scoring.evaluation import score_files

    runs = [
        (label, dataclasses.replace(options, scale=scale))
        for label, options in contestants(methods or (() if models else ("jor",)), models, **common)
        for scale in scales or (nominal_scale(options),)
    ]
    width = max(len(text) for text in ("method", *dict(runs), *(s.resolve().name for s in sets)))
    if not as_json:
        click.echo(f"{'set':<{width}}  {'method':<{width}}  scale    PSNR    SSIM  ms/image")
    for folder in sets:
        name, scores = folder.resolve().name, score_files(folder, [each for _, each in runs])
        for (label, options), score in zip(runs, scores, strict=True):
            if as_json:
                row = {"set": name, "method": label, "scale": options.scale}
                click.echo(json.dumps(row | dataclasses.asdict(score)))
            else:
                figures = f"{score.psnr:6.2f}  {score.ssim:6.4f}  {score.seconds * 1000:8.1f}"
                click.echo(f"{name:<{width}}  {label:<{width}}  {options.scale:>5}  {figures}")
