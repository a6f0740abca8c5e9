"""Which files are done, and what their outputs are called."""

from pathlib import Path

import pytest

from srflow.errors import UsageError
from srflow.formats import FileOptions
from srflow.jobs import find_images, plan_jobs
from srflow.options import Options


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def targets(inputs, output=None, options=Options(), **file_options):  # noqa: B008
    paths = list(map(Path, inputs))
    jobs = plan_jobs(paths, output, options, FileOptions(**file_options), recursive=True)
    return [job.target.as_posix() for job in jobs]


def test_a_folder_gives_its_images_and_none_of_its_junk():
    junk = (
        "._a.jpg a.pgw a.png.aux.xml b.jpg.part notes.txt @eaDir/a.jpg .cache/a.png __MACOSX/a.png"
    )
    touch(*(f"in/{name}" for name in ["B.JPG", "a.png", "sub/c.ome.tif", *junk.split()]))
    Path("in/sub/loop").symlink_to("..")
    assert [path.name for path in find_images(["in"])] == ["B.JPG", "a.png"]
    assert [path.name for path in find_images(["in"], True)] == ["B.JPG", "a.png", "c.ome.tif"]


@pytest.mark.parametrize(
    ("name", "options", "file_format", "expected"),
    [
        ("a.png", Options(), None, "a_x2.png"),
        ("A.JPEG", Options(scale=1.5), "jpg", "A_x1.5.JPEG"),
        ("dots.v1.2 [copy].png", Options(scale=3.0), "TIFF", "dots.v1.2 [copy]_x3.tiff"),
        ("cells.ome.tif", Options(width=900), None, "cells_w900.ome.tif"),
        ("slide.svs", Options(), None, "slide_x2.tif"),
        ("scan.001", Options(), None, "scan.001_x2.png"),
    ],
)
def test_a_lone_file_gets_a_sibling(name, options, file_format, expected):
    assert targets([name], None, options, format=file_format) == [expected]


@pytest.mark.parametrize(
    ("inputs", "output", "expected"),
    [
        (["in/"], None, ["in-upscaled/a.png", "in-upscaled/sub/b.jpg"]),
        (["in"], "out.v2", ["out.v2/a.png", "out.v2/sub/b.jpg"]),
        (["in"], "in/sub", ["in/sub/a.png"]),
        (["in", "more"], "out", ["out/in/a.png", "out/in/sub/b.jpg", "out/more/a.png"]),
        (["in/a.png"], "b.tif", ["b.tif"]),
        (["in/a.png"], "out", ["out/a.png"]),
        (["in/a.png", "in/a.pgw", "more/../in/a.png"], "out", ["out/a.png"]),
    ],
)
def test_where_outputs_go(inputs, output, expected):
    touch("in/a.png", "in/sub/b.jpg", "more/a.png")
    assert targets(inputs, output) == expected


def test_the_current_folder_gets_a_named_sibling(tmp_path, monkeypatch):
    touch("in/a.png")
    monkeypatch.chdir("in")
    assert targets(["."]) == [(tmp_path / "in-upscaled/a.png").as_posix()]


@pytest.mark.parametrize(
    ("inputs", "output", "file_format", "message"),
    [
        (["in"], None, "tif", r"a\.jpg and .*a\.png would both"),
        (["in"], "in", None, "would replace the input"),
        (["in/a.png", "in/a_x2.png"], None, None, "would replace the input"),
        (["in"], "b.png", None, "must be a folder"),
        (["in/a.png"], "b.psd", None, "cannot write b.psd"),
        (["in/a.png"], "b.png", "jpg", "contradicts"),
    ],
)
def test_clashes_are_found_in_advance(inputs, output, file_format, message):
    touch("in/a.png", "in/a.jpg", "in/a_x2.png")
    with pytest.raises(UsageError, match=message):
        targets(inputs, output, format=file_format)
