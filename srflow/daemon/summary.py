"""Read the journals for ``srflow status``, whether or not their daemons are running."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from srflow.daemon.journal import Entry, Journal, State
from srflow.daemon.state import is_watched

#: The journal's states, as users think of them.
GROUPS = {
    "done": (State.DONE, State.GONE),
    "running": (State.RUNNING, State.RENAMING),
    "waiting": (State.WAITING,),
    "failed": (State.FAILED,),
    "passed": (State.PASSED,),
}


@dataclass(frozen=True)
class Summary:
    """One watch, with the count and some of the files in each of `GROUPS`."""

    journal: Path
    folder: Path
    output: Path
    is_watching: bool
    counts: dict[str, int]
    files: dict[str, list[Entry]]


def summarise(path: Path, *, most: int | None) -> Summary | None:
    """Read a journal, unless its daemon is only now creating it.

    Parameters
    ----------
    path : pathlib.Path
    most : int, optional
        List so many files of each group, and none that are done or passed over, rather than all.
    """
    with closing(Journal(path)) as journal:
        if not journal.version:
            return None
        journal.migrate(in_memory=True)  # A daemon of an earlier release may be using it.
        is_watching = is_watched(path)
        groups = dict(GROUPS)
        if not is_watching:  # What a killed daemon was doing waits for the next.
            groups |= {"running": (), "waiting": (*GROUPS["running"], *GROUPS["waiting"])}
        counts, files = {}, {}
        for group, states in groups.items():
            limit = -1 if most is None else 0 if group in ("done", "passed") else most
            counts[group] = sum(map(journal.count, states))
            listed = [entry for state in states for entry in journal.in_state(state, limit=limit)]
            files[group] = listed[:most]
        return Summary(path, *journal.folders(), is_watching, counts, files)
