"""The step of a job that opens its input: stream it through the engine into a staged output."""

import functools
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from srflow.common.atomic import GetStaging, Staging
from srflow.errors import ImageError
from srflow.formats.memory import check_memory, estimate_memory
from srflow.formats.page import Encoding, Writer
from srflow.formats.reading import open_image
from srflow.formats.table import format_to_write
from srflow.formats.writing import prepare_pages, write_pages
from srflow.jobs.access import restrict
from srflow.jobs.commit import companions
from srflow.jobs.finished import Verdict, refusal
from srflow.jobs.job import Action, Job, Progress, Result
from srflow.jobs.legacy_marks import shows_input, was_written_with
from srflow.jobs.origin import Origin
from srflow.jobs.pages import plan_page
from srflow.jobs.size_classes import Demand
from srflow.jobs.stamps import InputFiles
from srflow.jobs.streaming import Stream


@dataclass(frozen=True)
class Delegate:
    """What reads the input and writes the pixels in this process's place, as a cluster does."""

    writer: Writer
    digest: Callable[[InputFiles], str]


def write_output(
    get_staging: GetStaging,
    job: Job,
    action: Action,
    progress: Progress | None = None,
    admit: Callable[[Demand], object] | None = None,
    delegate: Delegate | None = None,
) -> Result:
    """Do all of a job that opens its input. The caller commits, unless the result is a skip.

    `admit` is told what the job demands before any pixel is read. It may wait, or raise.
    """
    started, files = time.perf_counter(), InputFiles(job.input_path)
    stamp = files.stamp()
    file_format, limit = format_to_write(job.target.name), job.file_options.max_pixels
    stream = Stream(lambda: get_staging().path.parent, progress)
    encoding = Encoding(job.file_options, job.options.thread_count, stream.warn, stream.checkpoint)
    read = functools.partial(InputFiles.digest, checkpoint=stream.checkpoint)
    digest = delegate.digest if delegate else read
    opened = open_image(job.input_path, max_pixels=limit, threads=encoding.threads)
    with opened as pages, closing(stream):
        plans = [plan_page(page, job) for page in pages]
        outputs = prepare_pages(list(map(stream.add, plans)), file_format, encoding)
        if not delegate:
            inputs = [plan.page for plan in plans]
            memory = estimate_memory(inputs, outputs, file_format, encoding.threads)
            check_memory(memory, file_format, limit)
            if admit:
                read_pixels = sum(page.raster.height * page.raster.width for page in inputs)
                admit(Demand(max(stream.total, read_pixels), memory.total, file_format.streams))
        stream.checkpoint()
        origin = Origin.of(job, stamp, digest(files))
        if action is Action.VERIFY:
            return _adopt(job, origin)
        stage, writer = get_staging(), delegate.writer if delegate else None
        write_pages(stage.path, job.target.name, outputs, encoding, writer)
        now = files.stamp()
        # A backup or a chmod also moves the change time, so the content has the last word.
        if now != stamp and not (now.looks_like(stamp) and digest(files) == origin.content):
            raise ImageError("it changed while it was upscaled; run this again")
    _mark(stage, job, origin)
    stream.checkpoint()
    return Result(
        job.input_path,
        job.target,
        "done",
        width=outputs[0].raster.width,
        height=outputs[0].raster.height,
        pages=len(outputs),
        method=stream.method,
        source_kind=stream.source_kind,
        noise=stream.noise,
        seconds=time.perf_counter() - started,
        warnings=tuple(stream.warnings),
    )


def _mark(stage: Staging, job: Job, origin: Origin) -> None:
    files = {stage.path: job.target, **stage.companions()}
    origin.write_sealed(files)
    for path, final in files.items():
        for model in (final, job.input_path):
            with suppress(FileNotFoundError):
                restrict(path, model.stat())


def _adopt(job: Job, origin: Origin) -> Result:
    """Give an output that has only a legacy mark a whole record, if it shows this input."""
    if not shows_input(job):
        raise refusal(Verdict.UNKNOWN, job.target)
    own = (path for path in companions(job.target) if was_written_with(path, job.target))
    origin.write_sealed({path: path for path in (job.target, *own)})
    return Result(job.input_path, job.target, "skipped")
