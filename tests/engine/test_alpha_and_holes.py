"""Pixels without a colour or a value must not leak into those with one."""

import numpy as np
import pytest

import srflow
from srflow.engine.upscaler import upscale_pixels
from srflow.scoring.metrics import psnr

DISTANCE = np.hypot(*(np.indices((96, 120)) - 50.0))
DISC = np.rint(np.clip(30 - DISTANCE, 0, 1.5) * 170).astype(np.uint8)


def described(pixels, scale=2, **meaning):
    raster = srflow.Raster(*pixels.shape, pixels.dtype, **meaning)
    return upscale_pixels(raster, pixels, srflow.Options(scale=scale, source="clean"))


@pytest.mark.parametrize("method", ["jor", "cascade", "bicubic"])
@pytest.mark.parametrize("scale", [2, 2.5, 6])
def test_hidden_colour_never_shows(face, method, scale):
    green, pink = (
        srflow.upscale(
            np.dstack([np.where(DISC[..., None], face, np.uint8(hidden)), DISC]), scale, method
        )
        for hidden in ([0, 255, 0], [255, 0, 200])
    )
    visible = green[..., 3] > 0
    np.testing.assert_array_equal(green[visible], pink[visible])


def test_alpha_is_as_sharp_as_grey_and_does_not_ring(face):
    alpha = srflow.upscale(np.dstack([face, DISC]), source="clean")[..., 3]
    assert psnr(srflow.upscale(DISC, source="clean"), alpha) > 50
    distance = DISTANCE.repeat(2, 0).repeat(2, 1)
    assert (alpha[distance > 32] == 0).all()
    assert (alpha[distance < 26] == 255).all()


def test_separate_alpha_leaves_the_colour_alone(face):
    result = srflow.upscale(np.dstack([face, DISC]), alpha="separate", source="clean")
    np.testing.assert_array_equal(result[..., :3], srflow.upscale(face, source="clean"))


def test_a_float_band_beyond_one_is_no_alpha(face):
    result = srflow.upscale(np.dstack([face, DISC - 100.0]), source="clean")
    np.testing.assert_array_equal(result[..., 3], srflow.upscale(DISC - 100.0, source="clean"))


def test_premultiplied_colour_keeps_its_hue_at_the_edge():
    pixels = np.rint(DISC[..., None] * np.array([240, 160, 40, 255]) / 255).astype(np.uint8)
    result = described(pixels, rgb=True, alpha="premultiplied").astype(float)
    assert (result[..., :3] <= result[..., 3:]).all()
    solid = result[result[..., 3] >= 128]
    assert np.abs(solid[:, :3] / solid[:, 3:] * 255 - [240, 160, 40]).max() <= 3


@pytest.mark.parametrize("marker", [np.nan, np.inf, -9999, np.finfo("f4").min])
def test_a_hole_neither_spreads_nor_bleeds(marker):
    terrain = (500 + np.indices((40, 40, 1)).sum(axis=0)).astype(np.float32)
    holed = terrain.copy()
    holed[10:18, 20:32] = marker
    result, expected = described(holed, 3, nodata=-9999), described(terrain, 3)
    expected[30:54, 60:96] = marker
    np.testing.assert_allclose(result, expected, atol=1)


def test_an_overshoot_never_becomes_no_data():
    pixels = np.where(DISC[..., None] > 0, 255, 1).astype(np.uint8)
    assert described(pixels).min() == 0
    assert described(pixels, nodata=0).min() == 1


def test_a_pure_colour_is_no_hole():
    red = np.full((8, 8, 3), [200, 0, 0], np.uint8)
    red[:2] = 0
    result = described(red, rgb=True, nodata=0)
    assert (result[:4] == 0).all()
    assert (result[4:] == [200, 1, 1]).all()


@pytest.mark.parametrize("dtype", ["u1", "i2", "u8"])
def test_alpha_ends_at_its_types_limits(face, dtype):
    alpha = (DISTANCE < 30).astype(dtype) * np.iinfo(dtype).max
    pixels = np.dstack([(face // 2).astype(dtype), alpha])
    result = described(pixels, rgb=True, alpha="straight")[..., 3]
    assert (result.min(), result[100, 100]) == (0, np.iinfo(dtype).max)
