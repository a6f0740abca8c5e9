import pytest

from daemon.harness import Daemon


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("SRFLOW_METHOD", "bicubic")


@pytest.fixture
def start(faults):
    """Start a daemon. Keywords are its environment variables."""
    daemons = []

    def start(*arguments, folders=("in",), **environment):
        environment["PYTHONPATH"] = faults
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
