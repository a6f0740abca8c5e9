"""Rows that wait on the disk, and bands that take turns, give the same pixels."""

import dataclasses

import numpy as np
import pytest
import tifffile

import srflow
from formats.samples import photo
from srflow.common.raster import describe_array
from srflow.engine import bands
from srflow.engine.upscaler import upscale_pixels
from srflow.formats import pyramid, read_image, write_image
from srflow.jobs import spooling


@pytest.fixture
def spool_everything(monkeypatch):
    def shrink():
        monkeypatch.setattr(spooling, "LOW_STRIP_BYTES", 0)
        monkeypatch.setattr(spooling, "_PIECE_BYTES", 9000)
        monkeypatch.setattr(spooling, "_SLAB_ROWS", 23)
        monkeypatch.setattr(pyramid, "HELD_ROW_BYTES", 0)

    return shrink


def files(folder):
    return {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tiled.tif", {}),
        ("tiled.tif", {"source": "jpeg-low", "scale": 2.5}),
        ("a.zarr", {"scale": 3}),
        ("a.png", {"width": 150, "height": 200, "fit": "cover"}),
        ("a.jpg", {"width": 300, "height": 200, "fit": "cover"}),
    ],
)
def test_spooling_changes_no_pixel_and_leaves_no_file(name, options, tmp_path, spool_everything):
    source, pixels = tmp_path / name, photo(150, 70)
    if name == "tiled.tif":
        tifffile.imwrite(source, pixels, tile=(32, 16), compression="zlib")
    else:
        write_image(source, pixels)
    srflow.upscale_file(source, tmp_path / "held.tif", **options)
    spool_everything()
    reports = []
    srflow.upscale_file(
        source, tmp_path / "spooled.tif", progress=lambda *each: reports.append(each), **options
    )
    held, spooled = (read_image(tmp_path / f"{each}.tif")[1] for each in ("held", "spooled"))
    np.testing.assert_array_equal(spooled, held)
    assert reports == sorted(reports)
    assert reports[-1] == (held[..., 0].size,) * 2
    assert {path.name for path in tmp_path.iterdir()} == {name, "held.tif", "spooled.tif"}


@pytest.mark.parametrize("suffix", [".zarr", ".dzi"])
def test_a_pyramid_is_the_same_if_its_rows_wait_on_the_disk(suffix, tmp_path, spool_everything):
    pixels = np.tile(photo(601, 521), (2, 1, 1))[:-1]
    for name in ("held", "spooled"):
        (tmp_path / name).mkdir()
        write_image(source := tmp_path / f"{name}.tif", pixels)
        srflow.upscale_file(source, tmp_path / name / f"a{suffix}", scale=1)
        spool_everything()
    held, spooled = files(tmp_path / "held"), files(tmp_path / "spooled")
    assert held.keys() == spooled.keys()
    assert len(held) > 5
    assert all(held[key].read_bytes() == spooled[key].read_bytes() for key in held)


def test_many_bands_get_small_tiles_and_chunks(tmp_path):
    pixels = np.random.default_rng(0).random((140, 270, 224), np.float32)
    for name in ("a.tif", "a.zarr"):
        write_image(tmp_path / name, pixels, compression="none")
        np.testing.assert_array_equal(read_image(tmp_path / name)[1], pixels)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.pages[0].chunks == (32, 32, 224)
    assert len(files(tmp_path / "a.zarr" / "0" / "c" / "0")) == 2 * 2


@pytest.mark.parametrize(
    ("method", "source"), [("jor", "auto"), ("jor", "jpeg-low"), ("anr", "auto")]
)
@pytest.mark.parametrize(("rgb", "alpha"), [(False, None), (True, None), (True, "straight")])
@pytest.mark.parametrize("noise", [0, 9])
def test_bands_in_groups_come_out_as_they_do_together(
    method, source, rgb, alpha, noise, monkeypatch
):
    pixels = np.dstack([photo(64, 72, 6) // (each + 1) for each in range(2)])
    pixels[..., 8] = np.indices((64, 72)).sum(axis=0) // 30 * 50  # Artwork.
    pixels[..., -1] = 255 * (pixels[..., 0] > 60)
    grain = np.random.default_rng(0).normal(0, noise, (64, 72, 2))
    pixels[..., 4:6] = np.clip(pixels[..., 4:6] + grain, 0, 255)
    raster = dataclasses.replace(describe_array(pixels.shape, pixels.dtype), rgb=rgb, alpha=alpha)
    options = srflow.Options(method=method, source=source, tile=40)
    in_groups = upscale_pixels(raster, pixels, options)
    monkeypatch.setattr(bands, "_MOST_TOGETHER", 12)
    np.testing.assert_array_equal(in_groups, upscale_pixels(raster, pixels, options))
