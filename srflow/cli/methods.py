"""``srflow methods``."""

import json

import click

from srflow.errors import PluginError


@click.command("methods")
@click.option("-v", "--verbose", is_flag=True, help="Also list the settings for training.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each method.")
def command(verbose: bool, as_json: bool) -> None:
    """List the installed methods."""
    from srflow.methods.registry import get_method, method_names

    width = max(map(len, method_names()))
    for name in method_names():
        try:
            method = get_method(name)
        except PluginError as error:
            click.echo(str(error), err=True)
            continue
        if as_json:
            about = {"name": name, "summary": method.summary, "scales": method.shipped_scales}
            training = {"settings": method.settings, "presets": list(method.presets)}
            click.echo(json.dumps(about | training, default=str))
            continue
        ready = method.shipped_scales or not method.needs_model
        click.echo(f"{name:<{width}}  {method.summary}{'' if ready else ' (Train it first.)'}")
        if verbose and method.settings:
            flags = [f"--set {key}={value}" for key, value in method.settings.items()]
            flags += [f"--preset {preset}" for preset in method.presets]
            click.echo("".join(f"{'':<{width + 4}}{flag}\n" for flag in flags), nl=False)
