"""The quantisation constraint, on real JPEGs."""

import io

import numpy as np
import pytest
import skimage.data
from PIL import Image
from scipy.fft import dctn, idctn

import srflow
from srflow import Tile
from srflow.common.raster import Quantisation
from srflow.stages import ConstrainCoefficients
from srflow.stages.coefficients import _PRIOR
from srflow.stages.colour import YCBCR, YCBCR_TO_RGB
from srflow.stages.measures import Measures, Noise

SHARP = skimage.data.chelsea()[32:160, 96:288]
SUBSAMPLINGS = {"4:4:4": (1, 1), "4:2:2": (1, 2), "4:2:0": (2, 2)}


def saved(quality, subsampling="4:2:0", pixels=SHARP):
    Image.fromarray(pixels).save(
        file := io.BytesIO(), "JPEG", quality=quality, subsampling=subsampling
    )
    image = Image.open(file)
    return image, Quantisation(*map(tuple, image.quantization.values()), SUBSAMPLINGS[subsampling])


def colours(pixels):
    return np.asarray(pixels) @ YCBCR.T


def constrained(noisy, restored, tables, level=2.0, corner=(0, 0), **options):
    fields = {
        name: np.float32(np.dstack([planes, planes[..., :2]])[None] / level)
        for name, planes in {"noisy": noisy, "restored": restored}.items()
    }
    fields["image"] = np.moveaxis(noisy @ YCBCR_TO_RGB.T, 2, 0).round().astype("f4", order="C")
    damage = Noise(0, True, level, quantisation=tables, extremes=(0, 255))
    measures = Measures(jpeg=(damage,))
    tile = Tile(fields, *map(range, corner, np.add(corner, noisy.shape[:2])), measures=measures)
    return ConstrainCoefficients(**options)(tile)[0, ..., :3] * level


def coefficients(plane, subsampling=(1, 1)):
    down, across = subsampling
    blocks = plane.reshape(-1, 8, down, plane.shape[1] // (8 * across), 8, across).mean(axis=(2, 5))
    return dctn(blocks.swapaxes(1, 2), axes=(2, 3), norm="ortho")


def test_the_luma_moves_as_the_prior_says(rng):
    image, tables = saved(60)
    noisy = colours(image)
    restored = noisy + rng.normal(0, 6, noisy.shape)
    steps, stored = np.reshape(tables.luma, (8, 8)), coefficients(noisy[..., 0])
    counts, signs = np.rint(stored / steps), np.sign(np.rint(stored / steps))
    is_zero = counts == 0
    counts[..., 0, 0], signs[..., 0, 0], is_zero[..., 0, 0] = (
        stored[..., 0, 0] / steps[0, 0],
        0,
        False,
    )
    slopes = np.where(is_zero, _PRIOR.zero_slopes.reshape(8, 8), _PRIOR.other_slopes.reshape(8, 8))
    shifted = slopes * (coefficients(restored[..., 0]) / steps - counts) - _PRIOR.bias * signs
    moved = shifted / np.hypot(
        1, shifted / np.where(is_zero, _PRIOR.zero_limit, _PRIOR.other_limit)
    )
    blocks = idctn((counts + moved) * steps, axes=(2, 3), norm="ortho")
    expected = blocks.swapaxes(1, 2).reshape(SHARP.shape[:2])
    np.testing.assert_allclose(constrained(noisy, restored, tables)[..., 0], expected, atol=1e-2)


@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
def test_a_wild_restoration_ends_near_the_originals_coefficients(rng, subsampling):
    image, tables = saved(85, subsampling)
    noisy, original = colours(image), colours(SHARP)
    result = constrained(noisy, noisy + rng.normal(0, 200, noisy.shape), tables)
    for channel in (1, 2):
        errors = coefficients((result - original)[..., channel], tables.subsampling)
        assert np.mean(np.abs(errors) < 1.2 * np.reshape(tables.chroma, (8, 8))) > 0.97


def test_blocks_off_the_grid_are_left_alone(rng):
    image, tables = saved(60, pixels=rng.integers(60, 200, (80, 80, 3), np.uint8))
    noisy = colours(image)[3:67, 5:69]
    restored = noisy + rng.normal(0, 6, noisy.shape)
    changes = np.abs(constrained(noisy, restored, tables) - restored)[..., 0]
    assert np.mean(changes > 1e-3) < 0.1


@pytest.mark.parametrize(("quality", "method"), [(50, "cascade"), (92, "jor")])
def test_a_jpeg_is_the_same_in_any_tiles_and_from_its_pixels(quality, method):
    image, _ = saved(quality, pixels=SHARP[:101, :150])
    whole = np.asarray(srflow.upscale(image, 2, method))
    np.testing.assert_array_equal(srflow.upscale(image, 2, method, tile=59), whole)
    np.testing.assert_array_equal(srflow.upscale(np.asarray(image), 2, method), whole)


def test_only_whole_blocks_change_in_a_tile_that_cuts_some(rng):
    image, tables = saved(60)
    noisy = colours(image)
    restored = noisy + rng.normal(0, 6, noisy.shape)
    whole, window = constrained(noisy, restored, tables), np.s_[5:70, 16:90]
    expected = restored.copy()
    expected[16:64, 16:80] = whole[16:64, 16:80]
    part = constrained(noisy[window], restored[window], tables, corner=(5, 16))
    np.testing.assert_allclose(part, expected[window], atol=1e-3)


def test_unclipping_finds_more_coefficients_on_a_white_ground():
    sharp = skimage.data.logo()[160:288, 200:392, :3]
    sharp = np.where(sharp.mean(axis=2, keepdims=True) > 170, 255, sharp).astype(np.uint8)
    image, tables = saved(70, pixels=sharp)
    noisy, steps = colours(image), np.reshape(tables.luma, (8, 8))
    stored = np.rint(coefficients(colours(sharp)[..., 0] - 128) / steps)
    results = (constrained(noisy, noisy, tables, unclipping=rounds) for rounds in (0, 2))
    plain, unclipped = (
        np.count_nonzero(np.rint(coefficients(each[..., 0] - 128) / steps) != stored)
        for each in results
    )
    assert unclipped < 0.9 * plain


@pytest.mark.parametrize(("quality", "moves"), [(91, True), (92, False)])
def test_jor_leaves_finely_quantised_luma_alone(rng, quality, moves):
    image, tables = saved(quality)
    noisy = colours(image)
    restored = noisy + rng.normal(0, 2, noisy.shape)
    stage = srflow.get_method("jor").restore("jpeg-fine")[-1]
    result = constrained(noisy, restored, tables, least_luma_step=stage.least_luma_step)
    assert (np.abs(result - restored).max(axis=(0, 1)) > 0.1).tolist() == [moves, True, True]
