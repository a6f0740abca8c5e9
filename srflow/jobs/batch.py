"""Run many jobs so that all cores are busy, whatever the size of the files."""

import itertools
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from queue import SimpleQueue

from srflow.atomic import remove_stale
from srflow.jobs.helper import HelperDiedError
from srflow.jobs.job import CancelledError, Job, Result
from srflow.jobs.offloading import MOST_AT_ONCE, Runner
from srflow.jobs.runner import attempt_job, run_job

#: Smaller files run side by side, since starting and finishing one keeps only one core busy.
#: Larger ones run alone on all threads, which bounds the memory.
_SMALL_FILE_BYTES = 4 << 20

#: Called on any thread with a job, its output pixels that are done, and their total.
BatchProgress = Callable[[Job, int, int], object]


def run_batch(jobs: Sequence[Job], *, progress: BatchProgress | None = None) -> Generator[Result]:
    """Yield each job's result as it ends, small files first. A failure does not stop the rest.

    Closing the generator, or an exception such as Ctrl-C while it waits, cancels the running jobs
    and waits until they have cleaned up.
    """
    for folder in {job.target.parent for job in jobs}:
        remove_stale(folder)
    small: list[Job] = []
    large: list[Job] = []
    for job in jobs:
        (small if input_bytes(job) < _SMALL_FILE_BYTES else large).append(job)
    if small:
        yield from _run(
            small, min(len(small), small[0].options.thread_count, MOST_AT_ONCE), progress
        )
    yield from _run(large, 1, progress)


def input_bytes(job: Job) -> int:
    """Estimate a job's work without opening its input."""
    with suppress(OSError):  # The job itself will report it.
        return _SMALL_FILE_BYTES if job.source.is_dir() else job.source.stat().st_size
    return 0


def _run(jobs: Sequence[Job], lanes: int, progress: BatchProgress | None) -> Iterator[Result]:
    cancel, idle = threading.Event(), SimpleQueue[Runner]()

    def run(job: Job) -> Result:
        def report(done: int, total: int) -> None:
            if cancel.is_set():
                raise CancelledError
            if progress:
                progress(job, done, total)

        share = replace(job.options, threads=-(-job.options.thread_count // lanes))
        runner = idle.get()
        try:
            return runner.run(run_job, replace(job, options=share), report)
        except HelperDiedError:
            remove_stale(job.target.parent)
            raise
        finally:
            idle.put(runner)

    with ExitStack() as resources:
        for _ in range(lanes):
            idle.put(runner := Runner(offloads=lanes > 1))
            resources.callback(runner.rest)
        pool = resources.enter_context(ThreadPoolExecutor(lanes))
        resources.callback(cancel.set)
        submitted = (pool.submit(attempt_job, job, run) for job in jobs)
        running = set(itertools.islice(submitted, 2 * lanes))
        while running:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            running.update(itertools.islice(submitted, len(finished)))
            yield from (future.result() for future in finished)
