"""The methods and models that `srflow eval` and `srflow compare` set against each other."""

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
    is_ambiguous = len({path.name for path in models}) < len(models)
    named += [
        (str(path) if is_ambiguous else path.name, Options(model=path, **common)) for path in models
    ]
    for label, options in named:
        check_options(options)
        yield label, options
