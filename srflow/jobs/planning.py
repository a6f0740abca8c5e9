"""Turn what the user named into jobs, and find every clash before anything is written."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from srflow.errors import UsageError
from srflow.formats.options import FileOptions
from srflow.formats.table import format_by_suffix, format_to_write
from srflow.jobs.finding import find_images, is_folder, is_ignored
from srflow.jobs.finished import is_finished
from srflow.jobs.job import Job
from srflow.jobs.naming import default_folder, default_target, output_name
from srflow.options import Options


def plan_jobs(
    inputs: Sequence[Path],
    output: str | os.PathLike[str] | None,
    options: Options,
    file_options: FileOptions,
    *,
    recursive: bool = False,
    overwrite: bool = False,
) -> list[Job]:
    """Plan a job for each image.

    Parameters
    ----------
    inputs : sequence of pathlib.Path
        Files and folders.
    output : path, optional
        The file for a lone input file, or else the folder for all outputs.

    Raises
    ------
    UsageError
        If two inputs would have the same output, or an output would replace an input.
    """
    if len(inputs) > 1:  # A shell's * also matches world files and partial downloads.
        inputs = [path for path in inputs if is_folder(path) or not is_ignored(path.name)]
    if output is not None and _names_a_file(inputs, os.fspath(output), file_options):
        pairs = [(inputs[0], Path(output))]
    else:
        folder = None if output is None else Path(output)
        pairs = list(_pairs(inputs, folder, options, file_options, recursive))
    jobs = [Job(source, target, options, file_options, overwrite) for source, target in pairs]
    return _without_clashes(jobs)


def _names_a_file(inputs: Sequence[Path], output: str, file_options: FileOptions) -> bool:
    path = Path(output)
    is_lone_file = len(inputs) == 1 and not is_folder(inputs[0])
    if is_folder(path) or (output.endswith(("/", os.sep)) and not format_by_suffix(path.name)):
        return False
    if not is_lone_file and (format_by_suffix(path.name) or path.exists()):
        raise UsageError(f"the output must be a folder for a folder or several files, not {path}")
    if not (is_lone_file and path.suffix):
        return False
    named = format_to_write(path.name)
    if file_options.suffix and format_to_write(file_options.suffix) is not named:
        raise UsageError(f"the format {file_options.format} contradicts the name {path}")
    return True


def _pairs(
    inputs: Sequence[Path],
    output: Path | None,
    options: Options,
    file_options: FileOptions,
    recursive: bool,
) -> Iterator[tuple[Path, Path]]:
    is_one_of_several = sum(map(is_folder, inputs)) > 1
    for path in inputs:
        if not is_folder(path):
            if output is None:
                yield path, default_target(path, options, file_options)
            else:
                yield path, output / output_name(path.name, file_options)
            continue
        root = output or default_folder(path)
        mirror = root / path.resolve().name if output and is_one_of_several else root
        for source in find_images([path], recursive, exclude=[root]):
            name = output_name(source.name, file_options)
            yield source, mirror / source.parent.relative_to(path) / name


def _without_clashes(jobs: Sequence[Job]) -> list[Job]:
    """Drop an input that is named twice or is an earlier output, and refuse other clashes."""
    by_target: dict[Path, Job] = {}
    for job in jobs:
        first = by_target.setdefault(job.target.resolve(), job)
        if first is not job and first.source.resolve() != job.source.resolve():
            raise UsageError(
                f"{first.source} and {job.source} would both be written to {job.target}; "
                "rename one or upscale them apart"
            )
    planned = []
    for job in by_target.values():
        maker = by_target.get(job.source.resolve())
        if maker is None:
            planned.append(job)
        elif maker is job or maker.overwrite or not is_finished(maker):
            raise UsageError(f"the output of {maker.source} would replace the input {job.source}")
    return planned
