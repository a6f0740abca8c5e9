"""The options that several commands share."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from srflow.formats.options import Compression, FileOptions
from srflow.formats.table import WRITABLE_NAMES
from srflow.options import SOURCE_KINDS, Alpha, Edges, Fit, Options, to_pixels

Command = Callable[..., Any]


def option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """Declare an option that the environment can set too: SRFLOW_MAX_PIXELS for --max-pixels."""
    long_name = next(name.partition("/")[0] for name in names if name.startswith("--"))
    variable = f"SRFLOW_{long_name[2:].upper().replace('-', '_')}"
    return click.option(*names, envvar=variable, **settings)


FOLDER = click.Path(file_okay=False, readable=False, path_type=Path)

state_option = option(
    "--state", type=FOLDER, help="The folder of the journals.  [default: ~/.local/state/srflow]"
)


def _dpi(text: str) -> str | float:
    return text if text in ("scale", "keep") else float(text)


# fmt: off
_OPTIONS = (
    option("-s", "--scale", type=float, metavar="FACTOR", help="From 1 to 8.  [default: 2]"),
    option("--width", metavar="SIZE",
           help="A target width in place of a scale: 1200, or 20cm or 8in with --dpi."),
    option("--height", metavar="SIZE", help="A target height. Larger inputs are reduced."),
    option("--fit", type=click.Choice(get_args(Fit)), default="inside", show_default=True,
           help="Use cover to fill --width and --height, and crop in the middle."),
    option("--turn-box", is_flag=True,
           help="Swap --width and --height to suit portrait and landscape."),
    option("--square-pixels", is_flag=True, help="Make oblong pixels square, as in a fax."),
    option("-m", "--method", default="jor", show_default=True, metavar="NAME",
           help="One that `srflow methods` lists."),
    option("--model", type=click.Path(exists=True, dir_okay=False),
           help="A trained .srm model, in place of the method's own."),
    option("--source", type=click.Choice(("auto", *SOURCE_KINDS)), default="auto",
           show_default=True, help="How the image came to be small."),
    option("--denoise", type=float, default=0.0, metavar="0-1",
           help="The share of the noise to remove. With -s 1 it only cleans.  [default: 0]"),
    option("--alpha", type=click.Choice(get_args(Alpha)), default="coverage", show_default=True,
           help="Use separate for a texture whose alpha is data."),
    option("--edges", type=click.Choice(get_args(Edges)), default="mirror", show_default=True,
           help="Use wrap for a repeating texture."),
    option("--value-range", type=(float, float), metavar="BLACK WHITE",
           help="For methods that depend on contrast.  [default: the type's range]"),
    option("-f", "--format", metavar="FORMAT",
           help=f"One of {', '.join(WRITABLE_NAMES)}.  [default: the input's]"),
    option("-q", "--quality", type=int, metavar="1-100",
           help="For lossy formats.  [default: 95, and lossless stays lossless]"),
    option("--compression", type=click.Choice(get_args(Compression)),
           help="For tiles.  [default: deflate in TIFF, jpeg in DeepZoom]"),
    option("--pyramid/--no-pyramid", default=None,
           help="Add reduced levels to a TIFF.  [default: if the input has them]"),
    option("--strip", is_flag=True, help="Drop ICC, EXIF, XMP and text."),
    option("--dpi", type=_dpi, default="scale", show_default=True, metavar="scale|keep|NUMBER",
           help="Scaling the resolution keeps the physical size true."),
    option("--max-pixels", type=int, metavar="COUNT", help="Replace the limits on size."),
    option("-j", "--threads", type=int, metavar="COUNT", help="[default: all cores]"),
    option("--tile", type=int, metavar="PIXELS",
           help="The side of a tile of work. It never changes the output."),
)
# fmt: on


def upscaling_options(command: Command) -> Command:
    """Add the options to a command, which receives them as `options` and `file_options`."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> Any:
        def take(kind: type) -> Any:
            return kind(
                **{each.name: arguments.pop(each.name) for each in dataclasses.fields(kind)}
            )

        for side in ("width", "height"):
            arguments[side] = to_pixels(arguments[side], arguments["dpi"])
        options, file_options = take(Options), take(FileOptions)
        return command(options=options, file_options=file_options, **arguments)

    decorated: Command = with_options
    for declare in reversed(_OPTIONS):
        decorated = declare(decorated)
    return decorated
