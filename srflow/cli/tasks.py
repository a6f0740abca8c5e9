"""Progress for jobs that go through named tasks, such as training."""

import contextlib
from collections.abc import Callable, Iterator

import click


@contextlib.contextmanager
def task_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback for a task's name, steps done and steps in all.

    On a terminal it drives a bar. Elsewhere it prints each task's name once.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    bars = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    bar = bars.add_task("Starting", total=None)
    named: set[str] = set()

    def show(task: str, done: int, total: int) -> None:
        if done <= 1:
            bars.reset(bar)
        bars.update(bar, description=task, completed=done, total=total)
        if bars.disable and task not in named:
            named.add(task)
            click.echo(task, err=True)

    with contextlib.nullcontext() if bars.disable else bars:
        yield show
