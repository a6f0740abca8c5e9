"""``srflow upscale``, in this process and as a real one."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

import srflow
from daemon.harness import until
from formats.samples import load, photo
from srflow.cli import main
from srflow.formats import write_image

COMMAND = [sys.executable, "-m", "srflow", "upscale", "-m", "bicubic"]
BURST = 600
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, limits or terminals")


@pytest.fixture(autouse=True)
def _in_folder_with_a_photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("a.png", photo())


def upscale(*arguments, **environment):
    return CliRunner().invoke(main, ["upscale", *arguments], env=environment)


def tree():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


def test_the_defaults_and_what_was_chosen():
    result = upscale("a.png")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "a.png -> a_x2.png (106x74, jor, source " in result.stderr
    assert load(Path("a_x2.png")).size == (106, 74)


def test_a_batch_goes_on_past_a_bad_file_and_resumes():
    for name in ("in/a.png", "in/sub/B.JPG"):
        write_image(name, photo())
    Path("in/bad\x1b.tif").touch()
    first = upscale("in", "-r", "--json", "-m", "bicubic")
    lines = {Path(line["source"]).name: line for line in map(json.loads, first.stdout.splitlines())}
    assert first.exit_code == 1
    assert (lines["B.JPG"]["width"], lines["bad\x1b.tif"]["status"]) == (106, "failed")
    assert r"bad\x1b.tif: the file is empty" in first.stderr
    assert tree()[1:3] == ["in-upscaled/a.png", "in-upscaled/sub/B.JPG"]

    Path("in/bad\x1b.tif").unlink()
    Path("in-upscaled/a.png").unlink()
    second = upscale("in", "-r", "-m", "bicubic")
    assert second.exit_code == 0
    assert "1 done, 1 skipped, 0 failed" in second.stderr


def test_the_defaults_are_those_of_the_python_interface():
    srflow.upscale_file("a.png")
    assert "Skipped a.png" in upscale("a.png").stderr


def test_a_rerun_over_a_wildcard_does_not_upscale_its_own_output():
    upscale("a.png")
    assert upscale("a.png", "a_x2.png").exit_code == 0
    assert tree() == ["a.png", "a_x2.png"]


def test_the_environment_sets_options_and_the_command_line_wins():
    upscale("a.png", "-f", "tif", SRFLOW_SCALE="3", SRFLOW_FORMAT="jpg", SRFLOW_DPI="150")
    assert load(Path("a_x3.tif")).info["dpi"] == (150, 150)


@pytest.mark.parametrize(
    "arguments",
    [
        "missing.png",
        "-s 9",
        "-s 2 --width 99",
        "-m nope",
        "-f psd",
        "-q 0",
        "--dpi big",
        "-o a.png --overwrite",
    ],
)
def test_wrong_usage(arguments):
    assert upscale("a.png", *arguments.split()).exit_code == 2
    assert tree() == ["a.png"]


def test_finding_nothing_is_a_failure():
    write_image("in/sub/a.png", photo())
    result = upscale("in")
    assert result.exit_code == 1
    assert "found no images in in; -r searches subfolders" in result.stderr


@posix_only
def test_ctrl_c_in_a_burst_leaves_only_whole_files(faults):
    write_image("in/0.png", photo(8, 8))
    for number in range(1, BURST):
        os.link("in/0.png", f"in/{number}.png")
    write_image("in/gated.png", photo(8, 17))  # It keeps the batch from ending first.
    process = subprocess.Popen([*COMMAND, "in", "-j", "2"], env=os.environ | {"PYTHONPATH": faults})
    until(lambda: any(Path("in-upscaled").glob("*.png")))
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    until(lambda: not any(Path("in-upscaled").glob(".*")))
    assert {load(path).size for path in Path("in-upscaled").iterdir()} == {(16, 16)}


@posix_only
def test_ctrl_c_leaves_nothing_behind():
    tile = tifffile.TIFF.COMPRESSORS[8](np.zeros((1024, 1024), np.uint8))
    tiles = (tile for _ in range(8 * 512))
    tifffile.imwrite(
        "b.tif", tiles, shape=(512 << 10, 8 << 10), dtype="u1", tile=(1024, 1024), compression=8
    )
    with subprocess.Popen([*COMMAND, "b.tif"], stderr=subprocess.PIPE, text=True) as process:
        until(lambda: any(Path().glob(".srflow-*/*.partial")))
        process.send_signal(signal.SIGINT)
        assert "Interrupted" in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert sorted(path.name for path in Path().iterdir()) == ["a.png", "b.tif"]


@posix_only
def test_a_full_disk_leaves_nothing_behind_in_any_format():
    import resource

    for suffix in (".png", ".jpg", ".tif", ".webp", ".bmp"):
        write_image(f"in/a{suffix}", photo(200, 200))
    process = subprocess.run(
        [*COMMAND, "in", "-o", "out"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
    )
    assert (process.returncode, process.stderr.count("File too large")) == (1, 5)
    assert not any(Path("out").iterdir())


@posix_only
def test_a_terminal_gets_a_bar_and_names_survive_an_ascii_locale():
    Path("a.png").rename("[red]été 写真.png")
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "TERM": "xterm"}
    terminal, device = os.openpty()
    subprocess.run(
        [*COMMAND, "[red]été 写真.png"], stderr=device, env=os.environ | ascii_locale, check=True
    )
    shown = os.read(terminal, 1 << 16).decode()
    os.close(device)
    os.close(terminal)
    assert "File 1 of 1" in shown
    assert "[red]" in shown
    assert "[red]été 写真_x2.png" in tree()
