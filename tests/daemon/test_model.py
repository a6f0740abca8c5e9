"""Random histories of inputs, settings and kills, checked against a model of the promises.

SRFLOW_TEST_HISTORIES=50 makes a long run of it.
"""

import itertools
import os
import re
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from PIL import Image

import srflow
from daemon.harness import Daemon, encode, picture, put, tree
from srflow.jobs import Job, attempt_job

NAMES = st.sampled_from(["a.png", "b.png", "sub/a.png"])
SCALES = (2, 3)


class HotFolder(RuleBasedStateMachine):
    """Each picture is known by its seed, and each file by the seed of its first picture."""

    def __init__(self):
        super().__init__()
        self.place = ExitStack()
        self.place.enter_context(chdir(self.place.enter_context(tempfile.TemporaryDirectory())))
        self.seeds, self.starts = itertools.count(), itertools.count()
        self.daemon, self.scale = None, 2
        #: What is in the watched folder, as name: (file, seed).
        self.inputs = {}
        #: The seed and scale for the pixels of each possible output.
        self.upscaled = {}
        #: The outputs that nothing could make again, as (name, file): (seed, scale).
        self.irreplaceable = {}
        self.archived = set()

    @initialize(archives=st.booleans())
    def begin(self, archives):
        self.arguments = ["--archive", "old"] if archives else []
        Path("in/sub").mkdir(parents=True)
        Path("out").mkdir()
        Path("out/a (2).png").write_text("the user's own")

    @rule(name=NAMES, in_place=st.booleans())
    def write(self, name, in_place):
        self.take_care()
        seed = next(self.seeds)
        for scale in SCALES:
            self.upscaled[srflow.upscale(picture(seed), scale, "bicubic").tobytes()] = seed, scale
        is_edit = in_place and name in self.inputs
        put(f"in/{name}" if in_place else "new.png", seed)
        if not in_place:
            Path("new.png").replace(f"in/{name}")
        self.inputs[name] = self.inputs[name][0] if is_edit else seed, seed

    @rule(name=NAMES)
    def remove(self, name):
        self.take_care()
        if name in self.inputs:
            self.leave(name)
            Path("in", name).unlink()

    @rule(name=NAMES, new_name=NAMES)
    def rename(self, name, new_name):
        self.take_care()
        if name in self.inputs and name != new_name:
            self.inputs[new_name] = file, _ = self.leave(name)
            self.irreplaceable.pop((new_name, file), None)
            Path("in", name).replace(Path("in", new_name))

    @rule(scale=st.sampled_from(SCALES), events=st.integers(0, 2))
    def restart(self, scale, events):
        """Kill the daemon, let another get some way, and leave that one running."""
        self.kill()
        self.scale = scale
        self.start().wait_for("watching")
        if self.inputs and not self.arguments:
            self.daemon.until(lambda: len(self.daemon.events("done")) >= events or self.is_done())

    @precondition(lambda self: self.daemon)
    @rule()
    def kill(self):
        if self.daemon:
            self.daemon.process.kill()
            self.daemon.wait()
            self.daemon = None
            self.note_archived()

    @precondition(lambda self: not self.daemon and not self.arguments)
    @rule()
    def batch(self):
        for name, (_, seed) in self.inputs.items():
            options = srflow.Options(scale=self.scale, method="bicubic")
            result = attempt_job(Job(Path("in", name), Path("out", name), options))
            if result.status == "failed":
                assert "is kept" in result.error
            else:
                assert self.shown(Path("out", name)) == (seed, self.scale)

    @rule()
    def settle(self):
        (self.daemon or self.start()).until(self.is_done)
        self.note_archived()
        shown = {self.shown(path) for path in self.outputs()}
        assert shown >= set(self.irreplaceable.values())
        assert Path("out/a (2).png").read_text() == "the user's own"
        kept = {path.read_bytes() for path in Path("old").rglob("*.png")}
        assert kept >= {encode(picture(seed)) for seed in self.archived}
        for name, (_, seed) in self.inputs.items():
            assert Path("in", name).read_bytes() == encode(picture(seed))

    def teardown(self):
        with self.place:
            try:
                self.settle()
                self.daemon.wait_for("watching").stop()
                assert not [name for name in tree("out") if ".srflow" in name]
            finally:
                self.kill()

    def start(self):
        arguments = ["in", "-o", "out", "-s", str(self.scale), "--settle", "0.02", *self.arguments]
        self.daemon = Daemon(next(self.starts), arguments, {})
        return self.daemon

    def take_care(self):
        """Wait for an archiving daemon, which would move files from under the model."""
        if self.daemon and self.arguments:
            self.settle()

    def leave(self, name):
        file, seed = self.inputs.pop(name)
        # A daemon that is behind may still be about to replace an output at the old scale.
        if (seed, self.scale) in map(self.shown, self.outputs(name)):
            self.irreplaceable[name, file] = seed, self.scale
        return file, seed

    def note_archived(self):
        for name in [name for name in self.inputs if not Path("in", name).exists()]:
            assert self.arguments, "an input is lost"
            self.archived.add(self.leave(name)[1])

    def is_done(self):
        if self.arguments:
            return not any(Path("in").rglob("*.png"))
        return all(
            (seed, self.scale) in map(self.shown, self.outputs(name))
            for name, (_, seed) in self.inputs.items()
        )

    def outputs(self, name=r".*.png"):
        pattern = re.compile(name.removesuffix(".png") + r"( \(\d+\))?\.png")
        paths = (Path(top, file) for top, _, files in os.walk("out") for file in files)
        named = (path for path in paths if pattern.fullmatch(path.relative_to("out").as_posix()))
        return [path for path in named if path != Path("out/a (2).png")]

    def shown(self, path):
        """Tell which picture an output shows. It must be a whole one."""
        try:
            with Image.open(path) as image:
                return self.upscaled[image.tobytes()]
        except FileNotFoundError:
            return None


def test_the_promises_hold_through_any_history():
    run_state_machine_as_test(
        HotFolder,
        settings=settings(
            max_examples=int(os.environ.get("SRFLOW_TEST_HISTORIES", 2)),
            stateful_step_count=25 if "SRFLOW_TEST_HISTORIES" in os.environ else 12,
            phases=[Phase.generate],  # Shrinking would start hundreds of daemons.
            suppress_health_check=list(HealthCheck),
        ),
    )
