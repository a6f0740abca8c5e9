import io
import tempfile

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import srflow
from formats.samples import enlarged, photo
from srflow.cli import main
from srflow.formats import write_image


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """Work in an empty folder, and check that nothing temporary is left."""
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spool))
    monkeypatch.setenv("SRFLOW_METHOD", "bicubic")
    monkeypatch.chdir(tmp_path)
    yield
    assert list(spool.iterdir()) == []


def in_memory(name):
    Image.fromarray(photo()).save(file := io.BytesIO(), name)
    file.seek(0)
    return file


@pytest.mark.parametrize(
    ("given", "options", "written"),
    [
        ("PNG", {}, "PNG"),
        ("TIFF", {}, "TIFF"),
        ("PPM", {}, "PNG"),
        ("PNG", {"format": "bmp"}, "BMP"),
    ],
)
def test_objects_give_the_inputs_format_unless_told(given, options, written):
    result = srflow.upscale_file(in_memory(given), target := io.BytesIO(), 2, "bicubic", **options)
    image = Image.open(target)
    assert (image.format, result.width, str(result.target)) == (written, image.width, "-")
    np.testing.assert_array_equal(image, enlarged(photo()))


def test_a_failure_writes_nothing_and_names_no_temporary_file():
    target = io.BytesIO()
    for data in (in_memory("PNG").read()[:-200], b"text", b""):
        with pytest.raises(srflow.ImageError, match=r"^-: [^/]*$"):
            srflow.upscale_file(io.BytesIO(data), target, method="bicubic")
    assert target.getvalue() == b""


@pytest.mark.parametrize(
    ("source", "target", "options", "message"),
    [
        (io.StringIO(), io.BytesIO(), {}, "'rb'"),
        (b"bytes", io.BytesIO(), {}, "BytesIO"),
        (in_memory("PNG"), None, {}, "give a target"),
        (in_memory("PNG"), io.BytesIO(), {"format": "dzi"}, "many files"),
    ],
)
def test_wrong_objects_say_what_is_wanted(source, target, options, message):
    with pytest.raises(srflow.UsageError, match=message):
        srflow.upscale_file(source, target, **options)


def test_an_open_input_is_never_replaced(tmp_path):
    write_image(path := tmp_path / "a.png", photo())
    with path.open("rb") as file, pytest.raises(srflow.UsageError, match="replace the input"):
        srflow.upscale_file(file, path, overwrite=True)


def test_a_sidecar_that_an_object_cannot_take_is_named(tmp_path):
    write_image("a.png", photo())
    (tmp_path / "a.pgw").write_text("1\n0\n0\n-1\n5\n5\n")
    [warning] = srflow.upscale_file("a.png", io.BytesIO(), method="bicubic").warnings
    assert ".pgw sidecar" in warning


@pytest.mark.parametrize("arguments", ["-", "- -o - -f png", "a.png -o -", "- -o b.png"])
def test_a_dash_is_standard_input_and_output(tmp_path, arguments):
    write_image("a.png", photo())
    result = CliRunner().invoke(main, f"upscale {arguments}", in_memory("PNG").read())
    assert result.exit_code == 0, result.stderr
    data = result.stdout_bytes or (tmp_path / "b.png").read_bytes()
    np.testing.assert_array_equal(Image.open(io.BytesIO(data)), enlarged(photo()))
    assert not (tmp_path / "-").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "upscale - a.png",
        "upscale spool -o -",
        "upscale - --json",
        "upscale - -o folder",
        "upscale - -o b.png -f jpg",
        "watch spool -o -",
    ],
)
def test_a_pipe_carries_one_image(arguments):
    write_image("a.png", photo())
    result = CliRunner().invoke(main, arguments, in_memory("PNG").read())
    assert (result.exit_code, result.stdout_bytes) == (2, b"")
