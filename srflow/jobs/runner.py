"""Run one job: stream a file through the engine into one that appears whole or not at all."""

import functools
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from srflow.atomic import refuse_existing, staged
from srflow.errors import ImageError, SrflowError, UsageError
from srflow.formats.page import Encoding, Writer
from srflow.formats.reading import open_image
from srflow.formats.sidecars import sidecars, world_suffix
from srflow.formats.table import format_to_write
from srflow.formats.writing import prepare_pages, write_pages
from srflow.jobs.finished import is_finished, mark_origin
from srflow.jobs.job import CancelledError, Job, Result
from srflow.jobs.pages import plan_page
from srflow.jobs.streaming import Progress, Stream
from srflow.methods.registry import plugins

logger = logging.getLogger(__name__)


def run_job(job: Job, progress: Progress | None = None, *, writer: Writer | None = None) -> Result:
    """Upscale one file. If this raises, nothing is left behind.

    Parameters
    ----------
    job : Job
    progress : callable, optional
        Called with the output pixels that are done and their total: first with 0, then at least
        once a strip. It may stop the job by raising, say, `CancelledError`.
    writer : Writer, optional
        Used in place of the format's own, as when a cluster computes the pixels.

    Raises
    ------
    ImageError
        If the input is bad or the output's format cannot hold it. A second try will not help.
    UsageError
        If the options do not suit this file, or the target is the input.
    FileExistsError
        If the target exists and the job does not overwrite.
    OSError
        For a fault that may pass, such as a full disk.
    """
    with ExitStack() as staging:
        # Not before it is needed, so that a file that is refused makes no folder.
        stage = functools.cache(lambda: staging.enter_context(staged(job.target)))
        result = _write(lambda: stage().path, job, progress, writer)
        stage().commit(overwrite=job.overwrite)
    announce(job)
    return result


def write_output(path: Path, job: Job, progress: Progress) -> Result:
    """Do as `run_job` does, but into a `Staging.path`. The caller commits, and calls `announce`."""
    return _write(lambda: path, job, progress, None)


def announce(job: Job) -> None:
    """Tell the plugins that an output is in place."""
    try:
        plugins().hook.srflow_file_done(source=job.source, target=job.target)
    except Exception as error:  # The output is in place, whatever a plugin makes of it.
        logger.warning("A plugin failed on %s: %s: %s", job.target, type(error).__name__, error)


def attempt_job(job: Job, run: Callable[[Job], Result] = run_job) -> Result:
    """Run a job as a batch does: skip it if it is finished, and report a failure, not raise it."""
    try:
        if not job.overwrite and is_finished(job):
            return Result(job.source, job.target, "skipped")
        return run(job)
    except CancelledError:
        raise
    except Exception as error:
        logger.debug("%s failed", job.source, exc_info=True)
        return Result(job.source, job.target, "failed", error=explain(job, error))


def explain(job: Job, error: Exception) -> str:
    """Say in one line, which names the input, why a job failed."""
    if isinstance(error, ImageError):
        return str(error)
    if isinstance(error, FileExistsError) and error.filename == str(job.target):
        return (
            f"{job.source}: {job.target} exists, but is out of date or was made otherwise; "
            "--overwrite replaces it"
        )
    if isinstance(error, SrflowError | OSError):
        return f"{job.source}: {error}"
    return f"{job.source}: {type(error).__name__}: {error}"


def _write(
    place: Callable[[], Path], job: Job, progress: Progress | None, writer: Writer | None
) -> Result:
    started = time.perf_counter()
    file_format = format_to_write(job.target.name)
    _protect_input(job)
    if not job.overwrite:
        refuse_existing(job.target)
    stream = Stream(progress)
    encoding = Encoding(job.file_options, job.options.thread_count, stream.warn, stream.checkpoint)
    limit = job.file_options.max_pixels
    source = open_image(job.source, max_pixels=limit, threads=encoding.threads)
    with source as pages, closing(stream):
        outputs = [stream.add(plan_page(page, job)) for page in pages]
        outputs = prepare_pages(outputs, file_format, encoding)
        stream.checkpoint()
        write_pages(path := place(), job.target.name, outputs, encoding, writer)
    mark_origin(path, job)
    stream.checkpoint()
    return Result(
        job.source,
        job.target,
        "done",
        width=outputs[0].raster.width,
        height=outputs[0].raster.height,
        pages=len(outputs),
        method=stream.method,
        source_kind=stream.source_kind,
        seconds=time.perf_counter() - started,
        warnings=tuple(stream.warnings),
    )


def _protect_input(job: Job) -> None:
    if job.target.exists() and job.target.samefile(job.source):
        raise UsageError(f"the output would replace the input {job.source}")
    world_file = job.target.with_suffix(world_suffix(job.target.suffix))
    if world_file.exists() and any(map(world_file.samefile, sidecars(job.source))):
        raise UsageError(f"the output's world file would replace the input's, {world_file}")
