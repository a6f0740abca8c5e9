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
from srflow.jobs import runner

#: Pictures of these widths kill the process, or wait for a file named gate-open.
DEADLY_WIDTH, GATED_WIDTHS = 13, (17, 5001)

_commits, _helper_writes = itertools.count(1), itertools.count()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@hookimpl
def srflow_stages(raster):
    if raster.width == DEADLY_WIDTH:
        die()


def note_done(source, target):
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
    moment, number = os.environ["DIE"].split(" rename ")
    is_last = next(_commits) == int(number)
    if moment == "after" or not is_last:
        commit(stage, **options)
    if is_last:
        die()


def write_in_helper(*arguments, write=runner.write_pages):
    write(*arguments)
    call = next(_helper_writes)
    if call == 1:
        raise OSError(errno.ENOSPC, "No space left")
    if call == 3:
        die()


Upscaler.strips = strips_after_gate
if "HOOKED" in os.environ:  # With this hook, the daemon finishes files one at a time.
    srflow_file_done = hookimpl(note_done)
if "DIE" in os.environ:
    Staging.commit = commit_and_die
if "FAULTY_HELPER" in os.environ and multiprocessing.parent_process():
    runner.write_pages = write_in_helper
