"""``srflow eval``."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import click

from srflow.cli.contestants import contestant_options, contestants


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
