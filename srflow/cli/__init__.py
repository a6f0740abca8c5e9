"""The command line. Each command is a module here that imports the engine only when it runs."""

import atexit
import gc
import importlib
import io
import logging
import os
import sys
from typing import Any

import click

from srflow.cli.text import printable
from srflow.errors import SrflowError, UsageError

_COMMANDS = ("upscale", "watch", "status", "train", "eval", "compare", "methods")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(printable(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough.
        except (SrflowError, OSError) as error:
            raise click.ClickException(printable(error)) from error


class _ToStderr(logging.Handler):
    """Looks stderr up for each line, so that a progress bar can redirect it."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(self.format(record)), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="srflow")
def main() -> None:
    """Upscale images faithfully, fast, and at any size."""
    atexit.register(gc.freeze)  # A last collection would add a fifth to a small file's time.
    # Work is spread over threads already. Those of NumPy's BLAS would only spin as they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe's encoding may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.captureWarnings(True)  # A decoder's remarks would only repeat srflow's own message.
    logging.getLogger().addHandler(logging.NullHandler())
    logger = logging.getLogger("srflow")
    logger.setLevel(logging.INFO)
    logger.handlers = [_ToStderr()]
