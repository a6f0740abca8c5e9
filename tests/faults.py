"""A plugin that misbehaves on cue. The fixture `faults` installs it for other processes."""

import errno
import itertools
import multiprocessing
import os
import signal
import time
from pathlib import Path

from srflow import hookimpl
from srflow.atomic import Staging
from srflow.engine.upscaler import Upscaler

#: Pictures of these widths kill the process, or wait for a file named gate-open.
DEADLY_WIDTH, GATED_WIDTHS = 13, (17, 5001)

_helper_commits = itertools.count()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@hookimpl
def srflow_stages(raster):
    if raster.width == DEADLY_WIDTH:
        die()


@hookimpl
def srflow_file_done(source, target):
    with Path("hooked").open("ab") as log:
        log.write(os.fsencode(f"{source.name} {target.exists()}\n"))
    if "SLOW_PARENT" in os.environ and multiprocessing.parent_process():
        Path("helped").touch()
        raise RuntimeError("a helper's hook")
    if "SLOW_PARENT" in os.environ and not Path("helped").exists():
        time.sleep(0.05)  # Leaves files for the helpers, however long they take to start.


def strips_after_gate(upscaler, pixels, *, strips=Upscaler.strips):
    if upscaler.raster.width in GATED_WIDTHS:
        Path("at-gate").touch()
        while not Path("gate-open").exists():
            time.sleep(0.01)
    return strips(upscaler, pixels)


def commit_and_die(stage, *, commit=Staging.commit, **options):
    if os.environ["DIE"] == "after the rename":
        commit(stage, **options)
    die()


def commit_in_helper(stage, *, commit=Staging.commit, **options):
    call = next(_helper_commits)
    if call == 1:
        raise OSError(errno.ENOSPC, "No space left")
    if call == 3:
        die()
    commit(stage, **options)


Upscaler.strips = strips_after_gate
if "DIE" in os.environ:
    Staging.commit = commit_and_die
if "FAULTY_HELPER" in os.environ and multiprocessing.parent_process():
    Staging.commit = commit_in_helper
