"""What a worker does for one image: fill blocks of whole shards, and leave a mark for each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from srflow.common.atomic import sync
from srflow.engine.upscaler import Upscaler
from srflow.formats.metadata import Metadata
from srflow.formats.page import OutputPage
from srflow.formats.pyramid import cut_tiles
from srflow.formats.reading import open_image
from srflow.formats.stack import Position
from srflow.formats.zarr.store import Store
from srflow.jobs.job import Job
from srflow.jobs.pages import PagePlan, plan_page


class Block(NamedTuple):
    """A window of one page at one level. Its edges are those of shards."""

    level: int
    page: int
    position: Position
    rows: slice
    columns: slice

    @property
    def name(self) -> str:
        """The name of the mark that says it is written."""
        return f"{self.level}-{self.page}-{self.rows.start}-{self.columns.start}"

    @property
    def area(self) -> int:
        """The number of its pixels."""
        return int((self.rows.stop - self.rows.start) * (self.columns.stop - self.columns.start))


@dataclass(frozen=True)
class Work:
    """All that the tasks of one image share. Only this and blocks travel; pixels never do."""

    job: Job
    store: Store
    marks: Path

    def probe(self, pages: Sequence[int]) -> dict[int, Upscaler]:
        """Settle what depends on the whole of each page."""
        with self._plans(pages) as plans:
            return {
                number: Upscaler(plan.page.raster, plan.page.pixels, plan.options)
                for number, plan in plans.items()
            }

    def upscale(self, blocks: Sequence[tuple[Block, Upscaler]]) -> None:
        """Write blocks of the full size, each from its own window of the input."""
        with self._plans([block.page for block, _ in blocks]) as plans:
            for block, upscaler in blocks:
                pixels = plans[block.page].page.pixels
                self._write(block, upscaler.window(pixels, block.rows, block.columns))

    def reduce(self, blocks: Sequence[Block]) -> None:
        """Write single shards of a level from the finished one above, as one machine would."""
        for block in blocks:
            rows, columns = (slice(2 * span.start, 2 * span.stop) for span in block[-2:])
            above = self.store.read(block.level - 1, block.position, rows, columns)
            raster = replace(self.store.levels[0], height=len(above), width=above.shape[1])
            half = replace(raster, height=(raster.height + 1) // 2, width=(raster.width + 1) // 2)
            page = OutputPage(raster, iter([above]), Metadata())
            *_, reduced = cut_tiles(page, [raster, half], self.store.shard, self.marks.parent)
            self._write(block, reduced.pixels)

    @contextmanager
    def _plans(self, numbers: Sequence[int]) -> Iterator[dict[int, PagePlan]]:
        with open_image(self.job.input_path, max_pixels=self.job.file_options.max_pixels) as pages:
            yield {number: plan_page(pages[number], self.job) for number in set(numbers)}

    def _write(self, block: Block, pixels: NDArray[Any]) -> None:
        level, _, position, rows, columns = block
        self.store.write(level, position, rows.start, columns.start, pixels)
        for shard in self.store.shard_files(level, position, rows, columns):
            sync(shard)  # The mark must not outlast them in a power cut.
        (self.marks / block.name).touch()
