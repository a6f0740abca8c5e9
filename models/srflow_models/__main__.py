"""Rebuild shipped models: ``python -m srflow_models DATA [METHOD]... [-s SCALE]...``."""

from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from srflow.cli.tasks import task_bars
from srflow.options import available_cores
from srflow_models import FOLDER
from srflow_models.paper_recipes import PAPER_RECIPES
from srflow_models.recipes import RECIPES

ALL_RECIPES = RECIPES | PAPER_RECIPES


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("methods", nargs=-1, type=click.Choice(list(ALL_RECIPES)))
@click.option(
    "-s", "--scale", "scales", type=int, multiple=True, help="1 is a restorer.  [default: all]"
)
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), default=FOLDER)
@click.option("-j", "--threads", type=int, default=available_cores)
def main(
    data: Path, methods: tuple[str, ...], scales: tuple[int, ...], output: Path, threads: int
) -> None:
    """Train METHODS, or all, on the sets in the folder DATA."""
    for method in methods or ALL_RECIPES:
        for scale in scales or range(1 if method in RECIPES else 2, 5):
            with task_bars() as progress, threadpool_limits(1):
                model = ALL_RECIPES[method].build(data, scale, threads, progress)
            model.save(path := output / f"{method}_x{scale}.srm")
            click.echo(path)


if __name__ == "__main__":
    main()
