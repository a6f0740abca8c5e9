"""Tell whether two jobs, perhaps years apart, were asked for the same output."""

import dataclasses
import json
import os
from pathlib import Path

from srflow.formats.options import FileOptions
from srflow.methods.own_model import model_digest
from srflow.options import Options


def describe_settings(options: Options, file_options: FileOptions) -> str:
    """Put all that shapes an output into JSON.

    Defaults are left out, so that an option in a later release does not redo finished work.
    """
    settings = {
        each.name: getattr(group, each.name)
        for group in (options, file_options)
        for each in dataclasses.fields(group)
        if getattr(group, each.name) != each.default
        and each.name not in ("threads", "tile", "max_pixels")
    }
    if model := settings.get("model"):
        is_file = isinstance(model, str | os.PathLike)
        settings["model"] = model_digest(Path(model)) if is_file else "not from a file"
        settings.pop("method", None)
    elif settings.get("scale") == 2:
        del settings["scale"]
    if "scale" in settings:
        settings["scale"] = float(settings["scale"])
    return json.dumps(settings, sort_keys=True, default=float)  # NumPy's numbers need the default.
