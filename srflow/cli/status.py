"""``srflow status``: what the watches have done, and what holds files up."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from srflow.cli.options import option, state_option
from srflow.cli.text import printable

if TYPE_CHECKING:
    from srflow.daemon.summary import Summary

_MOST_FILES = 20


@click.command("status")
@click.argument("folders", metavar="[DIR]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("-a", "--all", "list_all", is_flag=True, help="List finished and passed files too.")
@state_option
@option("--json", "as_json", is_flag=True, help="Print a line of JSON for each watch.")
def command(folders: tuple[Path, ...], list_all: bool, state: Path | None, as_json: bool) -> None:
    """Show the done, waiting and failed files of watched folders.

    Without DIR, it shows every folder that has been watched.
    """
    from srflow.daemon.state import journal_paths
    from srflow.daemon.summary import summarise
    from srflow.jobs.marks import default_state_folder

    state = state or default_state_folder()
    wanted = {folder.resolve() for folder in folders}
    most = None if list_all else _MOST_FILES
    summaries = filter(None, (summarise(path, most=most) for path in journal_paths(state)))
    shown = [summary for summary in summaries if not wanted or summary.folder in wanted]
    for summary in shown:
        for line in [json.dumps(_as_json(summary))] if as_json else _as_lines(summary):
            click.echo(printable(line))
    if unknown := wanted - {summary.folder for summary in shown}:
        raise click.ClickException(printable(f"{state} has no journal of {min(unknown)}"))
    if not shown:
        click.echo(f"Nothing has been watched yet: {state} holds no journal.", err=True)


def _as_lines(summary: "Summary") -> Iterator[str]:
    activity = "watching" if summary.is_watching else "not watching"
    yield f"{summary.folder} -> {summary.output} ({activity})"
    counts = {group: n for group, n in summary.counts.items() if n or group != "passed"}
    line = ", ".join(f"{count:,} {group}" for group, count in counts.items())
    yield f"  {line}{' over' if 'passed' in counts else ''}"
    for group, entries in summary.files.items():
        for entry in entries:
            yield f"  {group:8} {entry.path}{f': {entry.reason}' if entry.reason else ''}"
        if entries and (others := summary.counts[group] - len(entries)) > 0:
            yield f"  {group:8} and {others:,} more, which --all lists"


def _as_json(summary: "Summary") -> dict[str, Any]:
    from srflow.daemon.events import iso_time

    files = [
        {"path": each.path, "state": group, "reason": each.reason, "time": iso_time(each.updated)}
        for group, entries in summary.files.items()
        for each in entries
    ]
    return {
        "folder": str(summary.folder),
        "output": str(summary.output),
        "journal": str(summary.journal),
        "watching": summary.is_watching,
        **summary.counts,
        "files": files,
    }
