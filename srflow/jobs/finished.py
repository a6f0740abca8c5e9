"""Tell a job's finished output from some other file of that name."""

import hashlib
import os
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from srflow.errors import SrflowError
from srflow.formats.reading import open_image
from srflow.formats.table import format_to_write
from srflow.jobs.job import Job
from srflow.jobs.pages import plan_page
from srflow.jobs.settings import describe_settings

#: An extended attribute, which leaves the output's bytes alone. Not every file system has them.
_ORIGIN = "user.srflow.origin"


def mark_origin(output: Path, job: Job) -> None:
    """Note on an output which input and settings it came from."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(output, _ORIGIN, _origin(job))


def is_finished(job: Job) -> bool:
    """Tell whether the target is this job's output, by its mark, its age and its size."""
    if not job.target.exists() or _has_other_origin(job):
        return False
    # A camera's wrong clock can date an input in the future.
    if job.target.stat().st_mtime < job.source.stat().st_mtime <= time.time():
        return False
    if format_to_write(job.target.name).reader is None:
        return True
    try:
        with open_image(job.source, max_pixels=job.file_options.max_pixels) as pages:
            expected = plan_page(pages[0], job).raster
        with open_image(job.target, max_pixels=sys.maxsize) as pages:
            found = pages[0].raster
    except SrflowError:
        return False
    return sorted(found.shape[:2]) == sorted(expected.shape[:2])  # AVIF is read upright.


def _has_other_origin(job: Job) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(job.target, _ORIGIN) != _origin(job)
    return False


def _origin(job: Job) -> bytes:
    # The target's name already says the format, however it was asked for.
    settings = describe_settings(job.options, replace(job.file_options, format=None))
    origin = ascii((job.source.name, job.source.stat().st_size, settings))
    return hashlib.sha256(origin.encode()).hexdigest()[:16].encode()
