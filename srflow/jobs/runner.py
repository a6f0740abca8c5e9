"""Run one job: stream a file through the engine into one that appears whole or not at all."""

import logging
import threading
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from srflow.errors import ImageError, SrflowError, UsageError
from srflow.formats.page import Encoding, OutputPage, Page
from srflow.formats.reading import open_image
from srflow.formats.staging import refuse_existing, staged
from srflow.formats.table import format_to_write
from srflow.formats.writing import prepare_pages, write_pages
from srflow.jobs.job import CancelledError, Job, Result
from srflow.jobs.pages import output_raster, prepare_input, repeat_pixels, stored_options
from srflow.raster import Raster
from srflow.registry import plugins
from srflow.upscaler import Upscaler

logger = logging.getLogger(__name__)

#: Called on the job's thread with the output pixels that are done and their total.
Progress = Callable[[int, int], object]


def run_job(
    job: Job,
    *,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
    before_commit: Callable[[Path], object] | None = None,
    fsync: bool = False,
) -> Result:
    """Upscale one file. If this raises, nothing is left behind.

    Parameters
    ----------
    job : Job
    progress : callable, optional
        Called with the output pixels that are done and their total, first with 0.
    cancel : threading.Event, optional
        Set it to stop the job within a strip.
    before_commit : callable, optional
        Called with the temporary file once it is whole, before it is renamed. Raise to veto that.
    fsync : bool
        Have the output on the disk before `before_commit`, and its name before returning.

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
    CancelledError
        If `cancel` was set.
    """
    started = time.perf_counter()
    file_format = format_to_write(job.target.name)
    if job.target.exists() and job.target.samefile(job.source):
        raise UsageError(f"the output would replace the input {job.source}")
    if not job.overwrite:
        refuse_existing(job.target)
    run = _Run(job, progress, cancel)
    encoding = Encoding(job.file_options, job.options.thread_count, run.warn, run.checkpoint)
    with ExitStack() as outer:
        with open_image(job.source, max_pixels=job.file_options.max_pixels) as pages, run.streams:
            pages = [prepare_input(p, file_format, job.options, job.file_options) for p in pages]
            outputs = prepare_pages(
                [run.output_page(page) for page in pages], file_format, encoding
            )
            stage = outer.enter_context(staged(job.target))
            write_pages(stage.path, outputs, file_format, encoding)
        if fsync:
            stage.sync()
        run.checkpoint()
        if before_commit:
            before_commit(stage.path)
        stage.commit(overwrite=job.overwrite, fsync=fsync)
    _announce(job)
    return Result(
        job.source,
        job.target,
        "done",
        width=outputs[0].raster.width,
        height=outputs[0].raster.height,
        pages=len(outputs),
        method=run.method,
        source_kind=run.source_kind,
        seconds=time.perf_counter() - started,
        warnings=tuple(run.warnings),
    )


def attempt_job(
    job: Job, *, progress: Progress | None = None, cancel: threading.Event | None = None
) -> Result:
    """Run a job as a batch does: skip it if it is finished, and report a failure, not raise it."""
    try:
        if not job.overwrite and is_finished(job):
            return Result(job.source, job.target, "skipped")
        return run_job(job, progress=progress, cancel=cancel)
    except CancelledError:
        raise
    except Exception as error:
        logger.debug("%s failed", job.source, exc_info=True)
        return Result(job.source, job.target, "failed", error=_explain(job, error))


def is_finished(job: Job) -> bool:
    """Tell whether the target can be this job's output: no older than the input, and its size."""
    if not job.target.exists():
        return False
    # A camera's wrong clock can date an input in the future.
    if job.target.stat().st_mtime < job.source.stat().st_mtime <= time.time():
        return False
    file_format = format_to_write(job.target.name)
    if file_format.reader is None:
        return True
    try:
        with open_image(job.source, max_pixels=job.file_options.max_pixels) as pages:
            page = prepare_input(pages[0], file_format, job.options, job.file_options)
            expected = output_raster(page, job.options)
        with open_image(job.target, max_pixels=_ANY_SIZE) as pages:
            found = pages[0].raster
    except SrflowError:
        return False
    return sorted(found.shape[:2]) == sorted(expected.shape[:2])  # AVIF is read upright.


_ANY_SIZE = 2**63


@dataclass
class _Run:
    """The state of a job while its pages stream."""

    job: Job
    progress: Progress | None
    cancel: threading.Event | None
    streams: ExitStack = field(default_factory=ExitStack)
    warnings: list[str] = field(default_factory=list)
    method: str | None = None
    source_kind: str | None = None
    done: int = 0
    total: int = 0

    def output_page(self, page: Page) -> OutputPage:
        """Describe a page's output. No pixel is read until its first strip is taken."""
        raster = output_raster(page, self.job.options)
        metadata = page.metadata.resized(page.raster, raster, self.job.file_options)
        if not self.job.file_options.strip:
            metadata = replace(metadata, software="srflow")
        for warning in metadata.warnings:
            self.warn(warning)
        self.total += raster.height * raster.width
        strips = self.streams.enter_context(closing(self._watched_strips(page, raster)))
        return OutputPage(raster, strips, metadata)

    def warn(self, message: str) -> None:
        """Note something that the output loses."""
        if message not in self.warnings:
            self.warnings.append(message)

    def checkpoint(self) -> None:
        """Report progress, and stop if the job was cancelled."""
        if self.progress:
            self.progress(self.done, self.total)
        if self.cancel and self.cancel.is_set():
            raise CancelledError(self.job.source)

    def _watched_strips(self, page: Page, raster: Raster) -> Generator[NDArray[Any]]:
        self.checkpoint()
        with closing(self._strips(page, raster)) as strips:
            for strip in strips:
                self.done += len(strip) * raster.width
                self.checkpoint()
                yield strip

    def _strips(self, page: Page, raster: Raster) -> Generator[NDArray[Any]]:
        if page.metadata.classes:
            self.warn("a map's palette holds class codes, which are repeated, not interpolated")
            self.method = self.method or "nearest"
            return repeat_pixels(page, raster)
        upscaler = Upscaler(page.raster, page.pixels, stored_options(page, self.job.options))
        if self.method is None:
            self.method, self.source_kind = upscaler.method, upscaler.source
        return upscaler.strips(page.pixels)


def _announce(job: Job) -> None:
    try:
        plugins().hook.srflow_file_done(source=job.source, target=job.target)
    except Exception as error:  # The output is in place, whatever a plugin makes of it.
        logger.warning("A plugin failed on %s: %s: %s", job.target, type(error).__name__, error)


def _explain(job: Job, error: Exception) -> str:
    if isinstance(error, ImageError):
        return str(error)
    if isinstance(error, FileExistsError) and error.filename == str(job.target):
        return (
            f"{job.source}: {job.target} exists, but is older or of another size than its output; "
            "--overwrite replaces it"
        )
    if isinstance(error, SrflowError | OSError):
        return f"{job.source}: {error}"
    return f"{job.source}: {type(error).__name__}: {error}"
