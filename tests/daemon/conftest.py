import os
import shutil
from pathlib import Path

import pytest

from daemon.harness import Daemon


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("SRFLOW_METHOD", "bicubic")


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    """A folder in which the plugin in faults.py is installed."""
    folder = tmp_path_factory.mktemp("plugin")
    shutil.copy(Path(__file__).with_name("faults.py"), folder)
    (record := folder / "faults-1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: faults\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[srflow]\nfaults = faults\n")
    return folder


@pytest.fixture
def start(faults):
    """Start a daemon. Keywords are its environment variables."""
    daemons = []
    paths = os.pathsep.join(filter(None, [str(faults), os.environ.get("PYTHONPATH")]))

    def start(*arguments, folders=("in",), **environment):
        environment["PYTHONPATH"] = paths
        daemons.append(Daemon(len(daemons), [*folders, *arguments], environment))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.process.kill()
        daemon.wait()


@pytest.fixture
def once(start):
    """Run a daemon with --once, and check its exit status."""

    def once(*arguments, status=0, **keywords):
        daemon = start("--once", *arguments, **keywords)
        assert daemon.wait() == status, daemon.log
        return daemon

    return once
