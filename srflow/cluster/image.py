"""Spread one image over a cluster, into an OME-Zarr store that an interrupted job goes on with."""

import logging
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from srflow.cluster.blocks import Block, Work
from srflow.cluster.connection import Cluster, ClusterError, WorkersKilledError
from srflow.engine.upscaler import Upscaler
from srflow.errors import ImageError, SrflowError
from srflow.formats.page import DecodedOnDemand, Encoding, OutputPage
from srflow.formats.reading import open_image
from srflow.formats.spool import cut
from srflow.formats.stack import Stack
from srflow.formats.table import format_of_file
from srflow.formats.zarr.store import Store
from srflow.jobs.access import restrict
from srflow.jobs.job import Job, Progress, Result
from srflow.jobs.output import Delegate, write_output
from srflow.jobs.pages import plan_page
from srflow.jobs.runner import attempt_job
from srflow.jobs.settings import describe_settings
from srflow.jobs.stamps import InputFiles, short_hash

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

#: A taller block decodes fewer of its neighbours' tiles for its halo.
_MOST_SHARDS_DOWN, _BLOCK_BYTES = 4, 64 << 20
#: Each task opens the input, which takes long for a huge one, so blocks beyond this share tasks.
_MOST_TASKS, _TASKS_PER_THREAD = 1000, 4


def attempt_in_blocks(cluster: Cluster, job: Job, progress: Progress | None) -> Result | None:
    """Run a job whose output is OME-Zarr, or return None if its input cannot be read in parts."""
    try:
        with open_image(job.input_path, max_pixels=job.file_options.max_pixels) as pages:
            page = plan_page(pages[0], job).page
            # Such pixels are converted on their way to the writer, which blocks would bypass.
            is_converted = page.metadata.depth or page.metadata.masked
            if is_converted or not format_of_file(job.input_path).seeks:
                return None
    except (SrflowError, OSError):
        return attempt_job(job)  # It meets the same error, and makes a result of it.
    if isinstance(page.pixels, DecodedOnDemand) or job.options.edges == "wrap":
        return None
    writer = _Writer(cluster, job, progress, is_in_strips=not page.held_pixels % page.raster.width)
    delegate = Delegate(writer, writer.digest)
    result = attempt_job(job, partial(write_output, delegate=delegate))
    if result.status == "done" and (upscaler := writer.first_upscaler):
        return replace(
            result, method=upscaler.method, source_kind=upscaler.source_kind, noise=upscaler.noise
        )
    return result


@dataclass
class _Writer:
    """Stands in for the OME-Zarr writer. It takes no strips: the workers read for themselves."""

    cluster: Cluster
    job: Job
    progress: Progress | None
    is_in_strips: bool
    first_upscaler: Upscaler | None = None
    _content: str = ""

    def digest(self, files: InputFiles) -> str:
        """Have a worker hash the input, which this machine need never read."""
        [(_, self._content)] = self._spread(_digest_first, [files])
        return self._content

    def __call__(self, path: Path, pages: Sequence[OutputPage], encoding: Encoding) -> None:
        # Only the same job on the same content is resumed.
        settings = describe_settings(self.job.options, self.job.file_options)
        identity = short_hash(version("srflow"), settings, self._content)
        stamp = InputFiles(self.job.input_path).stamp()
        with _workplace(self.job, identity) as folder:
            store, stack = Store.plan(folder / "store", pages)
            work = Work(self.job, store, folder / "marks")
            if not (work.marks.exists() and store.path.exists()):
                shutil.rmtree(work.marks, ignore_errors=True)
                store.create(encoding.options.compression)
                work.marks.mkdir()
            self._fill(work, stack)
            if not InputFiles(self.job.input_path).stamp().looks_like(stamp):
                raise ImageError("it changed while it was upscaled")
            for leftover in store.path.rglob("*.partial"):  # Zarr's, from a worker that died.
                leftover.unlink(missing_ok=True)
            store.describe(stack, pages[0])
            store.path.rename(path)

    def _fill(self, work: Work, stack: Stack) -> None:
        levels = [self._blocks(work.store, stack, level) for level in range(len(work.store.levels))]
        marked = {mark.name for mark in work.marks.iterdir()}
        total = sum(block.area for blocks in levels for block in blocks)
        levels = [[block for block in blocks if block.name not in marked] for blocks in levels]
        done = total - sum(block.area for blocks in levels for block in blocks)
        if done:
            logger.info("Going on from an earlier run, which did %d%%.", 100 * done // total)
        for finished in self._write_levels(work, levels):
            done += sum(block.area for block in finished)
            if self.progress:
                self.progress(done, total)

    def _write_levels(self, work: Work, levels: list[list[Block]]) -> Iterator[Sequence[Block]]:
        full_size, *reduced = levels
        upscalers: dict[int, Upscaler] = {}
        for _, probed in self._spread(work.probe, sorted({0, *(b.page for b in full_size)})):
            upscalers |= probed
        self.first_upscaler = upscalers[0]
        pairs = [(block, upscalers[block.page]) for block in full_size]
        for finished, _ in self._spread(work.upscale, pairs):
            yield [block for block, _ in finished]
        for blocks in reduced:
            yield from (finished for finished, _ in self._spread(work.reduce, blocks))

    def _blocks(self, store: Store, stack: Stack, level: int) -> list[Block]:
        raster, (height, width) = store.levels[level], store.shard
        if level == 0:
            width = raster.width if self.is_in_strips else width
            row_bytes = min(width, raster.width) * raster.pixel_bytes
            height *= min(max(_BLOCK_BYTES // (height * row_bytes), 1), _MOST_SHARDS_DOWN)
        return [
            Block(level, page, position, rows, columns)
            for page, position in enumerate(stack.positions)
            for rows in cut(slice(0, raster.height), height)
            for columns in cut(slice(0, raster.width), width)
        ]

    def _spread(
        self, function: Callable[[Sequence[Item]], Outcome], items: Sequence[Item]
    ) -> Iterator[tuple[Sequence[Item], Outcome]]:
        tasks = max(_MOST_TASKS, _TASKS_PER_THREAD * self.cluster.thread_count())
        spans = cut(slice(0, len(items)), math.ceil(len(items) / tasks) or 1)
        batches = [items[span] for span in spans]
        try:
            for batch, outcome in self.cluster.run(function, batches):
                if isinstance(outcome, WorkersKilledError):
                    raise outcome
                yield batch, outcome
        except FileNotFoundError as error:
            raise ClusterError(
                f"a worker does not see the input or the output's folder ({error}); "
                "all machines need them at the same paths"
            ) from error
        except ImageError as error:  # The runner adds the name again.
            raise ImageError(str(error).removeprefix(f"{self.job.input_path}: ")) from error


def _digest_first(inputs: Sequence[InputFiles]) -> str:
    return inputs[0].digest()


@contextmanager
def _workplace(job: Job, identity: str) -> Iterator[Path]:
    """Yield a hidden folder beside the target, which stays if the work in it can be resumed."""
    root = job.target.with_name(f".{job.target.name}.unfinished")
    root.mkdir(exist_ok=True)
    restrict(root, job.input_path.stat())
    try:
        lock = FileLock(root / "lock").acquire(blocking=False)
    except Timeout:
        raise ClusterError(f"another srflow is already writing {job.target}") from None
    with ExitStack() as removal, lock:  # Windows removes no folder that holds a locked file.
        # Workers may still be on an earlier job's tasks, so each job has a folder of its own.
        for other in root.iterdir():
            if other.is_dir() and other.name != identity:
                shutil.rmtree(other, ignore_errors=True)
        try:
            yield root / identity
        except ImageError:
            removal.callback(shutil.rmtree, root, ignore_errors=True)
            raise
        removal.callback(shutil.rmtree, root, ignore_errors=True)
