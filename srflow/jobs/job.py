"""A job and its result. Both can be pickled."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from srflow.formats.options import FileOptions
from srflow.options import Options


class CancelledError(Exception):
    """A job was told to stop. It has left nothing behind."""


@dataclass(frozen=True)
class Job:
    """One file to upscale. The target's suffix chooses the format."""

    source: Path
    target: Path
    options: Options = field(default_factory=Options)
    file_options: FileOptions = field(default_factory=FileOptions)
    overwrite: bool = False


@dataclass(frozen=True)
class Result:
    """What became of a job.

    Attributes
    ----------
    source, target : pathlib.Path
    status : {"done", "skipped", "failed"}
    width, height, pages : int, optional
        The size of the output's first page, and the number of its pages.
    method, source_kind : str, optional
        The method, and the kind of source whose regressors it used for the first page.
    seconds : float
    warnings : tuple of str
        What the output could not keep.
    error : str, optional
        Why it failed, naming the file.
    """

    source: Path
    target: Path
    status: Literal["done", "skipped", "failed"]
    width: int | None = None
    height: int | None = None
    pages: int | None = None
    method: str | None = None
    source_kind: str | None = None
    seconds: float = 0.0
    warnings: tuple[str, ...] = ()
    error: str | None = None

    def as_json(self) -> dict[str, Any]:
        """Give the fields in the form that `json.dumps` takes."""
        return vars(self) | {
            "source": str(self.source),
            "target": str(self.target),
            "seconds": round(self.seconds, 3),
        }
