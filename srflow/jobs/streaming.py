"""Feed a job's pages through the engine as the writer takes their strips."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from srflow.engine.upscaler import Upscaler
from srflow.formats.page import OutputPage
from srflow.jobs.job import Progress
from srflow.jobs.pages import PagePlan
from srflow.jobs.preloading import preloading
from srflow.jobs.spooling import needs_spooling, spooled_strips


@dataclass
class Stream:
    """A job under way: how far it is, what the engine chose, and what the output loses.

    `get_folder` gives a hidden folder beside the output, should rows have to wait on the disk.
    """

    get_folder: Callable[[], Path]
    progress: Progress | None = None
    warnings: list[str] = field(default_factory=list)
    method: str | None = None
    source_kind: str | None = None
    noise: float | None = None
    total: int = 0
    _done: int = 0
    _generators: ExitStack = field(default_factory=ExitStack)

    def add(self, plan: PagePlan) -> OutputPage:
        """Give a page for the writer. No pixel is read until its first strip is taken."""
        for warning in plan.metadata.warnings:
            self.warn(warning)
        self.total += plan.raster.height * plan.raster.width
        strips = self._generators.enter_context(closing(self._strips(plan)))
        return OutputPage(plan.raster, strips, plan.metadata)

    def warn(self, message: str) -> None:
        """Note something that the output loses."""
        if message not in self.warnings:
            self.warnings.append(message)

    def checkpoint(self) -> None:
        """Report progress, which is the caller's chance to stop the job."""
        if self.progress:
            self.progress(self._done, self.total)

    def close(self) -> None:
        """Stop the engine's threads."""
        self._generators.close()

    def _advance(self, pixels: int) -> None:
        self._done += pixels
        self.checkpoint()

    def _strips(self, plan: PagePlan) -> Generator[NDArray[Any]]:
        self.checkpoint()
        page = plan.page
        with preloading(page.raster, plan.options):
            upscaler = Upscaler(page.raster, page.pixels, plan.options)
        if self.method is None:
            self.method, self.source_kind = upscaler.method, upscaler.source_kind
            self.noise = upscaler.noise
        if needs_spooling(page, upscaler):
            yield from spooled_strips(page, upscaler, self.get_folder(), self._advance)
            return
        with closing(upscaler.strips(page.pixels)) as strips:
            for strip in strips:
                self._advance(len(strip) * plan.raster.width)
                yield strip
