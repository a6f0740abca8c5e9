"""Tell whether two jobs, perhaps years apart, were asked for the same output."""

import dataclasses
import hashlib
import json
from pathlib import Path

from srflow.formats.options import FileOptions
from srflow.options import Options


def describe_settings(options: Options, file_options: FileOptions) -> str:
    """Put all that shapes an output into JSON. A model must be given by its path.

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
        settings["model"] = hashlib.sha256(Path(model).read_bytes()).hexdigest()
        settings.pop("method", None)
    elif settings.get("scale") == 2:
        del settings["scale"]
    return json.dumps(settings, sort_keys=True)
