"""Tell the user how a batch goes: a line for each file, and on a terminal a bar for the whole."""

import json
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import click

from srflow.cli.text import printable
from srflow.jobs.job import Job, Result

if TYPE_CHECKING:
    from rich.progress import Progress

_FAILURES_REPEATED = 20


def describe(result: Result) -> str:
    """Put a result into one line."""
    if result.status == "failed":
        return printable(f"Failed: {result.error}")
    if result.status == "skipped":
        return printable(f"Skipped {result.source}: {result.target} is finished")
    details = [
        f"{result.width}x{result.height}",
        f"{result.pages} pages" if result.pages != 1 else None,
        result.method,
        f"source {result.source_kind}" if result.source_kind else None,
        f"noise {result.noise:.3g}" if result.noise else None,
        f"{result.seconds:.1f} s",
    ]
    return printable(f"{result.source} -> {result.target} ({', '.join(filter(None, details))})")


def describe_warnings(result: Result) -> list[str]:
    """Put each of a result's warnings into one line."""
    return [printable(f"Warning: {result.source}: {warning}") for warning in result.warnings]


class Report:
    """Follows a batch. Each file counts in the bar by the size of its input.

    Attributes
    ----------
    failures : list of Result
    """

    def __init__(self, jobs: Sequence[Job], *, as_json: bool) -> None:
        self.failures: list[Result] = []
        self._as_json, self._file_count = as_json, len(jobs)
        self._statuses: Counter[str] = Counter()
        self._bar = _new_bar() if sys.stderr.isatty() else None
        self._weights = {job.target: 1 + job.input_bytes for job in jobs} if self._bar else {}
        self._shares_done: dict[Path, float] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        if self._bar:
            self._task = self._bar.add_task(self._label(), total=sum(self._weights.values()))
            self._bar.start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.close()
        if kind is None and self._file_count > 1:
            counts = (f"{self._statuses[each]} {each}" for each in ("done", "skipped", "failed"))
            hint = " (--overwrite redoes finished files)" if self._statuses["skipped"] else ""
            click.echo(f"{self._file_count} files: {', '.join(counts)}{hint}", err=True)
            for result in self.failures[:_FAILURES_REPEATED]:
                click.echo(f"  failed: {printable(result.source)}", err=True)

    def close(self) -> None:
        """Take the bar off the terminal."""
        if self._bar:
            self._bar.stop()

    def advance(self, job: Job, done: int, total: int) -> None:
        """Take a running job's progress, from any thread."""
        self._move(job.target, done / total)

    def add(self, result: Result) -> None:
        """Take a job's result."""
        self._statuses[result.status] += 1
        if result.status == "failed":
            self.failures.append(result)
        if result.status == "done":
            self._move(result.target, 1)
        elif self._bar:  # Counting it as work done would make the time left far too short.
            self._move(result.target, 0)
            total = (self._bar.tasks[0].total or 0) - self._weights[result.target]
            self._bar.update(self._task, total=total)
        if self._as_json:
            click.echo(json.dumps(result.as_json()))
        if result.status != "skipped" or self._file_count == 1:
            self._say(describe(result))
        for line in describe_warnings(result):
            self._say(line)

    def _move(self, target: Path, share: float) -> None:
        if self._bar:
            with self._lock:
                step = (share - self._shares_done.get(target, 0)) * self._weights[target]
                self._shares_done[target] = share
            self._bar.update(self._task, advance=step, description=self._label())

    def _label(self) -> str:
        return f"File {min(self._statuses.total() + 1, self._file_count)} of {self._file_count}"

    def _say(self, line: str) -> None:
        if self._bar:
            self._bar.console.out(line, highlight=False)
        else:
            click.echo(line, err=True)


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
