"""What the daemon tells its user."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from srflow.jobs.job import Result

Kind = Literal[
    "watching", "missing", "done", "skipped", "waiting", "retrying", "failed", "archived"
]


@dataclass(frozen=True)
class Event:
    """Something that happened to a file or a watched folder. docs/daemon.md lists the kinds."""

    kind: Kind
    source: Path
    target: Path | None = None
    reason: str | None = None
    result: Result | None = None
    time: float = field(default_factory=time.time)

    def as_json(self) -> dict[str, Any]:
        """Give the fields in the form that `json.dumps` takes."""
        return {
            "event": self.kind,
            "time": iso_time(self.time),
            "source": str(self.source),
            "target": self.target and str(self.target),
            "reason": self.reason,
            **(self.result.as_json() if self.result else {}),
        }


#: Called on any thread.
Report = Callable[[Event], object]


def iso_time(seconds: float) -> str:
    """Write a time since the epoch in ISO 8601, in the local time zone."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")
