"""Tell whether two jobs, perhaps years apart, were asked for the same output."""

import dataclasses
import functools
import hashlib
import json
import os
from pathlib import Path

from srflow.formats.options import FileOptions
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
        settings["model"] = _identify_model(model)
        settings.pop("method", None)
    elif settings.get("scale") == 2:
        del settings["scale"]
    if "scale" in settings:
        settings["scale"] = float(settings["scale"])
    return json.dumps(settings, sort_keys=True, default=float)  # NumPy's numbers need the default.


def _identify_model(model: object) -> str:
    if not isinstance(model, str | os.PathLike):
        return "not from a file"
    return _digest(Path(model), Path(model).stat().st_mtime_ns)


@functools.lru_cache(maxsize=8)
def _digest(path: Path, modified: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
