"""Rebuild shipped models: ``python -m srflow_models DATA [METHOD]... [-s SCALE]...``."""

from pathlib import Path

import click

from srflow.cli.tasks import task_bars
from srflow_models import FOLDER
from srflow_models.paper_recipes import PAPER_RECIPES
from srflow_models.recipes import RECIPES

ALL_RECIPES = RECIPES | PAPER_RECIPES


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("methods", nargs=-1, type=click.Choice(list(ALL_RECIPES)))
@click.option("-s", "--scale", "scales", type=int, multiple=True, default=(2, 3, 4))
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), default=FOLDER)
@click.option("-j", "--threads", type=int)
def main(
    data: Path, methods: tuple[str, ...], scales: tuple[int, ...], output: Path, threads: int | None
) -> None:
    """Train METHODS, or all, on the sets t91, general100, gb82 and clic in the folder DATA."""
    for method in methods or ALL_RECIPES:
        for scale in scales:
            with task_bars() as progress:
                model = ALL_RECIPES[method].build(data, scale, threads=threads, progress=progress)
            model.save(path := output / f"{method}_x{scale}.srm")
            click.echo(path)


if __name__ == "__main__":
    main()
