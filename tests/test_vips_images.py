import gc
from collections import Counter

import numpy as np
import pytest

import srflow
from formats.samples import enlarged, photo
from srflow.engine.upscaler import Upscaler
from srflow.formats.libvips import pyvips

PHOTO = photo(70, 90)


@pytest.fixture(autouse=True)
def all_images_are_large(monkeypatch):
    monkeypatch.setattr("srflow.adapters.vips._MOST_HELD_BYTES", 0)
    monkeypatch.setattr("srflow.formats.virtual_tiff._MOST_ROWS", 48)
    monkeypatch.setattr("srflow.formats.virtual_tiff._MOST_COLUMNS", 64)


@pytest.mark.parametrize(
    ("dtype", "bands"), [("u1", 1), ("u1", 3), ("u1", 4), ("u1", 6), ("i2", 1), ("f4", 3)]
)
def test_a_lazy_image_has_the_pixels_of_an_array(dtype, bands):
    pixels = np.dstack([PHOTO, PHOTO])[..., :bands].astype(dtype)
    meaning = "srgb" if bands in (3, 4) else "multiband"
    result = enlarged_vips(pyvips.Image.new_from_array(pixels, interpretation=meaning))
    np.testing.assert_array_equal(result.numpy(), enlarged(pixels).squeeze(), strict=True)


def enlarged_vips(image, **options):
    return srflow.upscale(image, method="bicubic", **options)


def test_any_operation_may_follow_a_source_that_is_read_once(tmp_path):
    pyvips.Image.new_from_array(PHOTO, interpretation="srgb").pngsave(path := tmp_path / "a.png")
    box = {"width": 200, "height": 100, "fit": "cover"}
    turned = srflow.upscale(pyvips.Image.pngload(path, access="sequential"), **box).rot90()
    gc.collect()
    expected = np.rot90(srflow.upscale(PHOTO, **box), -1)
    for _ in range(2):
        saved = pyvips.Image.new_from_buffer(turned.pngsave_buffer(), "")
        np.testing.assert_array_equal(saved.numpy(), expected)


def test_frames_and_metadata_stay():
    frames = [PHOTO, PHOTO[::-1]]
    image = pyvips.Image.new_from_array(np.vstack(frames), interpretation="srgb").copy(xres=5)
    image.set_type(pyvips.GValue.gint_type, "page-height", 70)
    image.set_type(pyvips.GValue.gint_type, "orientation", 6)
    result = enlarged_vips(image)
    assert set(result.get_fields()) == set(image.get_fields())
    assert (result.get("page-height"), result.get("orientation"), result.xres) == (140, 6, 10)
    np.testing.assert_array_equal(result.numpy(), np.vstack([*map(enlarged, frames)]))


@pytest.fixture
def windows(monkeypatch):
    """The corners of the windows that are computed."""
    corners, window = [], Upscaler.window

    def recorded(self, pixels, rows, columns):
        corners.append((rows.start, columns.start))
        return window(self, pixels, rows, columns)

    monkeypatch.setattr(Upscaler, "window", recorded)
    return corners


def test_no_part_is_computed_more_than_twice(windows):
    pixels = np.tile(PHOTO[:, :30], (12, 1, 1))
    result = enlarged_vips(pyvips.Image.new_from_array(pixels))
    outputs = [result.copy(xoffset=number).numpy() for number in range(4)]
    assert max(Counter(windows).values()) == 2
    np.testing.assert_array_equal(outputs[-1], enlarged(pixels))


def test_only_what_is_asked_for_is_computed(windows):
    result = enlarged_vips((pyvips.Image.black(3000, 2000) + 7).cast("uchar"))
    assert windows == []
    assert result.crop(5000, 3000, 8, 8).avg() == 7
    assert len(windows) <= 4


def test_a_failure_fails_the_saver(monkeypatch, caplog):
    result = enlarged_vips(pyvips.Image.new_from_array(PHOTO))
    window = Upscaler.window

    def fail_further_down(self, pixels, rows, columns):
        if rows.start:
            raise OSError("the disk has gone")
        return window(self, pixels, rows, columns)

    monkeypatch.setattr(Upscaler, "window", fail_further_down)
    for _ in range(2):
        with pytest.raises(pyvips.Error):
            result.jpegsave_buffer()
    assert "the disk has gone" in caplog.text
