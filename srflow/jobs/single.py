"""`upscale_file`, the Python interface to one job."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

from srflow.formats.options import FileOptions
from srflow.jobs.job import Job, Result
from srflow.jobs.naming import default_target
from srflow.jobs.runner import run_job
from srflow.jobs.streaming import Progress
from srflow.methods.model import Model
from srflow.options import Options

logger = logging.getLogger(__name__)


def upscale_file(
    source_path: str | os.PathLike[str],
    target_path: str | os.PathLike[str] | None = None,
    scale: float | None = None,
    method: str = "jor",
    *,
    model: Model | str | os.PathLike[str] | None = None,
    source: str = "auto",
    threads: int | None = None,
    tile: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Upscale an image file of any size, keeping its sample type, pages and metadata.

    The pixels are those that `srflow.upscale` gives, and the output appears whole or not at all.

    Parameters
    ----------
    source_path : path
        The input, which is never changed.
    target_path : path, optional
        The output, whose suffix chooses the format. By default ``a.png`` gives ``a_x2.png``.
    scale, method, model, source, threads, tile
        As in `Options`.
    overwrite : bool
        Replace an existing output.
    progress : callable, optional
        Called with the output pixels that are done and their total.
    **options
        Any other field of `Options`, such as `width`, or of `FileOptions`, such as `quality`.

    Returns
    -------
    Result
        The target, its size, the kind of source that was chosen, and warnings, which are logged.

    Raises
    ------
    ImageError
        If the input is damaged or unsupported, or the output's format cannot hold it.
    UsageError
        If an option is wrong.
    FileExistsError
        If the output exists and `overwrite` is false.
    """
    for_files = {field.name for field in dataclasses.fields(FileOptions)} & options.keys()
    file_options = FileOptions(**{name: options.pop(name) for name in for_files})
    settings = Options(
        scale=scale,
        method=method,
        model=model,
        source=source,
        threads=threads,
        tile=tile,
        **options,
    )
    path = Path(source_path)
    target = Path(target_path or default_target(path, settings, file_options))
    result = run_job(Job(path, target, settings, file_options, overwrite), progress=progress)
    for warning in result.warnings:
        logger.warning("%s: %s", path, warning)
    return result
