"""However a file arrives, it ends in the right output, once."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from daemon.harness import encode, is_output_of, picture, put, status, tree


def test_the_first_command_makes_its_folder_and_upscales_what_arrives(start):
    daemon = start("--method", "jor", folders=["./incoming"], HOOKED="1").wait_for("watching")
    pixels = put("incoming/a.png")
    daemon.wait_for("done")
    assert status()["watching"]
    daemon.stop()
    assert is_output_of("incoming-upscaled/a.png", pixels, method="jor")
    assert Path("hooked").read_text() == "a.png True\n"
    assert "Stopped: 1 done." in daemon.log


@pytest.mark.parametrize("arguments", [(), ("--poll", "--settle", "0.1")], ids=["events", "poll"])
def test_every_way_of_arriving(start, arguments):
    expected = {"early.png": put("in/early.png")}
    daemon = start(*arguments).wait_for("done")
    for junk in ("._a.png", "a.png.part", "a.crdownload", "@eaDir/a.png", ".cache/a.png", "a.txt"):
        put(f"in/{junk}")
    os.mkfifo("in/pipe.png")

    expected["renamed.PNG"] = put("outside.png", 1)
    Path("outside.png").rename("in/renamed.PNG")
    expected["synced.png"] = put("in/.synced.png.Xy12Zq", 2)
    Path("in/.synced.png.Xy12Zq").rename("in/synced.png")
    expected["moved/deep/été [1].png"] = put("moved/deep/été [1].png", 3)
    Path("moved").rename("in/moved")
    expected["new/folder/a.png"] = put("in/new/folder/a.png", 4)
    expected["linked.png"] = put("outside.png", 5)
    os.link("outside.png", "in/linked.png")
    expected["slow.png"] = picture(6)
    for byte in encode(expected["slow.png"]):
        with Path("in/slow.png").open("ab") as file:
            file.write(bytes([byte]))
    daemon.wait_for("done", len(expected))

    expected["early.png"] = put("in/early.png", 7)
    daemon.wait_for("done", len(expected) + 1).stop()
    assert len(daemon.events("done")) == len(expected) + 1
    assert tree("in-upscaled") == sorted(expected)
    assert all(is_output_of(f"in-upscaled/{name}", expected[name]) for name in expected)


@pytest.mark.skipif(not shutil.which("rsync"), reason="needs rsync")
def test_rsync_is_archived_file_by_file(start):
    daemon = start("--archive", "kept").wait_for("watching")
    for round_number, arguments in enumerate([(), ("--inplace",)], 1):
        expected = {f"{n}/{n}.png": put(f"from/{n}/{n}.png", n + 9 * round_number) for n in (1, 2)}
        subprocess.run(["rsync", "-a", *arguments, "from/", "in"], check=True)
        daemon.wait_for("archived", 2 * round_number)
        assert all(is_output_of(f"in-upscaled/{name}", expected[name]) for name in expected)
    assert tree("kept") == ["1/1 (2).png", "1/1.png", "2/2 (2).png", "2/2.png"]
    assert tree("in") == []


def test_stalled_copies_give_no_output_until_they_resume(start):
    daemon = start().wait_for("watching")
    data = encode(pixels := picture())
    Path("in/cut.png").write_bytes(data[:600])
    Path("in/empty.png").touch()
    daemon.wait_for("failed").wait_for("waiting")
    # A worker removes its hidden folder only after it has reported.
    daemon.until(lambda: not any(Path("in-upscaled").glob("*")))
    assert {each["path"]: each["state"] for each in status()["files"]} == {
        "cut.png": "failed",
        "empty.png": "waiting",
    }
    with Path("in/cut.png").open("ab") as file:
        file.write(data[600:])
    Path("in/empty.png").write_bytes(data)
    daemon.wait_for("done", 2)
    assert is_output_of("in-upscaled/cut.png", pixels)
    assert is_output_of("in-upscaled/empty.png", pixels)
    [failure] = daemon.events("failed")
    assert "incomplete" in failure["reason"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports that a file is closed")
def test_a_file_that_was_sized_in_advance_waits_until_it_is_closed(start):
    daemon = start().wait_for("watching")
    data = encode(pixels := picture(), "bmp")
    with Path("in/sized.bmp").open("wb", buffering=0) as file:
        file.write(data[:600].ljust(len(data), b"\0"))  # It decodes, half black.
        put("in/later.png")
        daemon.wait_for("done")
        assert status()["files"][-1]["reason"] == "still open for writing"
        file.seek(600)
        file.write(data[600:])
    daemon.wait_for("done", 2)
    assert is_output_of("in-upscaled/sized.bmp", pixels)


def test_an_input_that_changes_while_it_runs_gives_only_the_new_output(start):
    put("in/a.png", width=17)
    daemon = start().until(Path("at-gate").exists)
    pixels = put("new.png", 1)
    Path("new.png").replace("in/a.png")
    Path("gate-open").touch()
    daemon.wait_for("done").stop()
    assert [event["width"] for event in daemon.events("done")] == [48]
    assert is_output_of("in-upscaled/a.png", pixels)


def test_the_folder_may_be_deleted_moved_away_and_brought_back(start):
    put("in/1.png")
    daemon = start().wait_for("done")
    shutil.rmtree("in")
    put("in/2.png")
    daemon.wait_for("done", 2)

    missed = len(daemon.events("missing"))
    Path("in").rename("away")
    daemon.wait_for("missing", missed + 1)
    shutil.rmtree("in-upscaled")
    shutil.copytree("away", "copy")
    Path("copy").rename("in")
    daemon.wait_for("watching", missed + 2)
    put("in/3.png")
    daemon.wait_for("done", 3).stop()
    assert daemon.names("done") == ["1.png", "2.png", "3.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="overflows inotify")
def test_lost_events_bring_a_scan(start):
    capacity = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if capacity > 100_000:
        pytest.skip("the queue of events is too long to fill")
    daemon = start().wait_for("watching")
    put("in/a.txt"), put("in/b.txt")
    daemon.process.send_signal(signal.SIGSTOP)
    for number in range(capacity + 100):
        os.utime(("in/a.txt", "in/b.txt")[number % 2])
    put("in/unseen/a.png")
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait_for("done")
    put("in/unseen/b.png")
    assert daemon.wait_for("done", 2).names("done") == ["a.png", "b.png"]
