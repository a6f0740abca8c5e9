"""No file takes the others down, or more memory than there is."""

import itertools
import json
import os
import subprocess
import sys
import threading
import zlib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
import tifffile

import srflow
from daemon.harness import SRFLOW, is_output_of, put, tree, until
from srflow.engine.upscaler import Upscaler
from srflow.formats import memory, write_image
from srflow.jobs.budget import Budget
from srflow.jobs.size_classes import ORDINARY, QUICK, Demand

COMMAND = [*SRFLOW, "upscale", "in", "-o", "out", "-m", "bicubic", "-j", "2", "--json"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@posix_only
def test_a_decoder_that_crashes_hangs_or_grows_fails_only_its_file(faults):
    expected = {f"{name}.png": put(f"in/{name}.png") for name in ("a", "flaky", "z")}
    for name in ("crash", "hang", "grow"):
        put(f"in/{name}.png")
    expected["slow.png"] = put("in/slow.png", height=80)  # Its strips outlast the patience.
    environment = {"PYTHONPATH": faults, "IMPATIENT": "1.5", "SECONDS_PER_STRIP": "0.2"}
    ended = subprocess.run(
        [*COMMAND, "--tile", "8"], env=os.environ | environment, stdout=subprocess.PIPE
    )
    results = {Path(r["source"]).stem: r for r in map(json.loads, ended.stdout.splitlines())}
    assert ended.returncode == 1
    assert "died (Killed" in results["crash"]["error"]
    assert "without progress" in results["hang"]["error"]
    assert "GB of memory" in results["grow"]["error"]
    assert results["slow"]["seconds"] > 1.5
    assert tree("out") == sorted(expected)
    assert all(is_output_of(f"out/{name}", expected[name]) for name in expected)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a helper needs the GIL to follow")
def test_no_process_outlives_a_killed_parent(faults):
    put("in/hang.png"), put("in/z.png")
    with subprocess.Popen(COMMAND, env=os.environ | {"PYTHONPATH": faults}) as parent:
        until(Path("pid-hang").exists)
        children = [child.pid for child in psutil.Process(parent.pid).children(recursive=True)]
        parent.kill()
    assert children
    until(lambda: not any(map(is_alive, children)))


def test_a_job_that_cannot_fit_is_refused_with_the_format_that_would(monkeypatch):
    write_image("a.png", np.zeros((2500, 2500), np.uint8))
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**9)
    with pytest.raises(srflow.ImageError, match=r"as AVIF would take about 1\.\d GB.*TIFF or PNG"):
        srflow.upscale_file("a.png", "b.avif", method="bicubic")
    assert srflow.upscale_file("a.png", "b.png", method="bicubic").status == "done"


@pytest.mark.parametrize(
    ("group", "limited"),
    [("0::/a/b", "a/memory.max"), ("4:memory:/a/b", "memory/memory.limit_in_bytes")],
)
def test_the_memory_follows_the_container(monkeypatch, group, limited):
    for name, text in {"own": group, "a/b/memory.max": "max", limited: "123456789"}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_CGROUPS", Path())
    monkeypatch.setattr(memory, "_OWN_CGROUPS", Path("own"))
    assert memory.memory_limit.__wrapped__() == 123456789


def test_jobs_wait_for_their_memory_in_turn():
    budget, order, waiting = Budget(100), [], {"large": [], "small": []}

    def run(name, size):
        with budget.reserved(size, lambda: waiting[name].append(1)):
            order.append(name)

    threads = [threading.Thread(target=run, args=job) for job in (("large", 500), ("small", 10))]
    with ExitStack() as first:
        first.enter_context(budget.reserved(60, lambda: None))
        for thread, name in zip(threads, waiting, strict=True):
            thread.start()
            until(waiting[name].copy)
        assert order == []
    for thread in threads:
        thread.join()
    assert order == ["large", "small"]


def test_a_slow_encoder_keeps_a_small_picture_out_of_the_thumbnails_size_class():
    assert (Demand(10**6).size_class, Demand(10**6, streams=False).size_class) == (QUICK, ORDINARY)


def test_a_strip_of_a_wide_image_with_many_bands_stays_small():
    raster = srflow.Raster(32, 2500, 224, np.dtype("f4"))
    pixels = np.broadcast_to(np.float32(1), raster.shape)
    upscaler = Upscaler(raster, pixels, srflow.Options(method="bicubic", threads=1))
    assert next(upscaler.strips(pixels)).nbytes < 51e6


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's unit")
def test_a_hyperspectral_scan_of_nine_megabytes_a_row_takes_under_a_gigabyte():
    tile = zlib.compress(bytes(16 * 256 * 224 * 4))
    layout = {"shape": (1024, 10_000, 224), "dtype": "f4", "tile": (16, 256), "compression": "zlib"}
    tifffile.imwrite(
        "a.tif", itertools.repeat(tile), photometric="minisblack", planarconfig="contig", **layout
    )
    script = """if True:
        import re, srflow
        def stop_early(done, total):
            if done:
                # Unlike getrusage, this leaves out the peak of the process that forked it.
                status = open("/proc/self/status").read()
                raise SystemExit(print(re.search("VmHWM:(.*)kB", status)[1]))
        srflow.upscale_file("a.tif", source="jpeg-low", threads=2, progress=stop_early)
    """
    kibibytes = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE).stdout
    assert int(kibibytes) * 1024 < 10**9
