"""Tell whether two jobs, perhaps years apart, were asked for the same output."""

import dataclasses
import json
import os
from pathlib import Path

from srflow.formats.options import FileOptions
from srflow.methods.own_model import model_digest
from srflow.options import Options

_DEFAULTS = {
    each.name: each.default
    for each in (*dataclasses.fields(Options), *dataclasses.fields(FileOptions))
    if each.name not in ("threads", "tile", "max_pixels")
}


def describe_settings(options: Options, file_options: FileOptions) -> str:
    """Put all that shapes an output into JSON.

    Defaults are left out, so that an option in a later release does not redo finished work.
    """
    given = vars(options) | vars(file_options)
    settings = {name: given[name] for name, default in _DEFAULTS.items() if given[name] != default}
    if model := settings.get("model"):
        is_file = isinstance(model, str | os.PathLike)
        settings["model"] = model_digest(Path(model)) if is_file else "not from a file"
        settings.pop("method", None)
    elif settings.get("scale") == 2:
        del settings["scale"]
    if "scale" in settings:
        settings["scale"] = float(settings["scale"])
    return json.dumps(settings, sort_keys=True, default=float)  # NumPy's numbers need the default.
