"""Each kernel, through its stage, against plain NumPy."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import laplace, uniform_filter

from engine import reference
from srflow import FilterBank, PluginError, Tile, stages
from srflow.common.raster import Quantisation
from srflow.engine.pipeline import Pipeline
from srflow.engine.planes import apply, resize
from srflow.kernels.filling import UNKNOWN, favour_opaque, fill
from srflow.stages.colour import YCBCR
from srflow.stages.measures import Measures, Noise
from srflow.stages.regressors import Quantised
from srflow_jor.hashing import AxisTree

sides = st.integers(1, 40)
seeds = st.integers(0, 2**32).map(np.random.default_rng)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@given(seeds, sides, sides, st.sampled_from([1, 2, 3, 4, "3/2", "7/5", "1/2", "1/3", "49/50"]))
def test_resize_is_matlabs(rng, height, width, zoom):
    plane = rng.random((height, width))
    expected = reference.resize(plane, Fraction(zoom))
    np.testing.assert_allclose(resize(plane, Fraction(zoom)), expected, atol=1e-12)
    np.testing.assert_allclose(resize(np.float32(plane), Fraction(zoom)), expected, atol=1e-5)


@pytest.mark.parametrize("zoom", [3, "7/5", "1/3"])
def test_resize_continues_from_stripe_to_stripe(rng, zoom):
    plane = rng.random((12, 4000))
    expected = reference.resize(plane, Fraction(zoom))
    np.testing.assert_allclose(resize(plane, Fraction(zoom)), expected, atol=1e-12)


def test_doubling_weighs_by_keys_cubic():
    impulse = np.array([[0, 0, 128.0, 0, 0]])
    assert resize(impulse, 2)[0].tolist() == [0, -3, -9, 29, 111, 111, 29, -9, -3, 0]


@given(seeds, sides, sides, st.sampled_from([3, 5, 7]), st.sampled_from([1, 7, 16, 30, 50]))
def test_features_are_the_filters_responses(rng, height, width, size, depth):
    bank, luma = FilterBank(normal(rng, size, size, depth)), normal(rng, 2, height, width)
    result = apply([stages.Gradients(), stages.Features(bank)], luma, input_field="luma")
    padded = np.pad(luma, [(0, 0), (size // 2,) * 2, (size // 2,) * 2], "symmetric")
    np.testing.assert_allclose(result, reference.features(padded, bank), atol=2e-4)


@given(seeds, sides, st.integers(1, 40))
def test_a_convolution_gives_the_very_bits_of_its_features(rng, height, width):
    bank, luma = FilterBank(normal(rng, 5, 5, 4)), normal(rng, 2, height, width)
    dense, general = (
        apply([stages.Gradients(), stage(bank)], luma, input_field="luma")
        for stage in (stages.Convolution, stages.Features)
    )
    np.testing.assert_array_equal(dense, general)


def test_a_later_layers_features_add_the_estimates(rng):
    bank = FilterBank(normal(rng, 5, 5, 24), normal(rng, 3, 3, 9, 24))
    luma, estimate = normal(rng, 2, 17, 19), normal(rng, 2, 13, 15, 9)
    gradients = stages.Gradients()(Tile({"luma": luma}, range(15), range(17)))
    tile = Tile({"gradients": gradients, "detail": estimate}, range(11), range(13))
    expected = reference.features(luma[:, 1:-1, 1:-1], bank, estimate)
    np.testing.assert_allclose(stages.Features(bank)(tile), expected, atol=2e-4)


@given(seeds, sides, sides, st.sampled_from([4, 9, 16]), st.integers(1, 3), st.integers(1, 30))
def test_projection_is_the_mean_of_overlapping_predictions(rng, height, width, channels, k, count):
    regressors = normal(rng, count, 5, 9 * channels)
    features = normal(rng, 2, height + 2, width + 2, 6)
    choices = rng.integers(count, size=(2, height + 2, width + 2, k), dtype=np.int32)
    before = normal(rng, 2, height, width, channels)
    fields = {"features": features, "choices": choices, "detail": before}
    result = stages.Projection(regressors, refines=True)(Tile(fields, range(height), range(width)))
    expected = before + reference.overlap_add(features, choices, regressors)
    np.testing.assert_allclose(result, expected, atol=1e-5)


@given(seeds, sides, st.sampled_from([4, 5, 9]), st.integers(1, 2), st.sampled_from([5, 16, 30]))
def test_integer_products_are_as_precise_at_any_contrast(rng, width, channels, k, depth):
    regressors = Quantised.of(normal(rng, 6, depth, 9 * channels) * normal(rng, 6, depth, 1))
    contrasts = np.float32([1e-12, 0, 1, 1e15])[:, None, None, None]
    features = normal(rng, 4, 7, width + 2, depth) * contrasts
    choices = rng.integers(6, size=(4, 7, width + 2, k), dtype=np.int32)
    tile = Tile({"features": features, "choices": choices}, range(5), range(width))
    result = stages.Projection(regressors, integers=True)(tile)
    expected = reference.overlap_add(features, choices, regressors.floats())
    assert (np.abs(result - expected) <= 0.2 * contrasts * expected[2].std()).all()
    assert (result - expected)[2].std() < 0.04 * expected[2].std()


@given(seeds, sides, sides)
def test_activity_is_the_mean_squared_laplacian_in_units_of_contrast(rng, height, width):
    luma, measures = normal(rng, 2, height + 6, width + 6), Measures(contrasts=(2.0, 0.1))
    pipeline = Pipeline([stages.Gradients(), stages.Activity()], input_field="luma")
    result = pipeline.run(luma, range(height), range(width), measures=measures)
    expected = reference.activity(luma[:, 1:-1, 1:-1]) / np.square([2.0, 0.1])[:, None, None]
    np.testing.assert_allclose(result, expected, rtol=1e-3)


@given(seeds, sides, sides)
def test_a_restorers_activity_weighs_luma_and_chroma_by_their_damage(rng, height, width):
    image = normal(rng, 4, height + 4, width + 4)
    damage = Noise(0, True, 5.0, chroma=2.0, contrast=3.0), Noise(3, False, 5.0, contrast=0.5)
    tile = Tile({"image": image}, range(height), range(width), measures=Measures(jpeg=damage))
    colour, extra = stages.DamageActivity()(tile)
    planes = np.tensordot(YCBCR, image[:3], 1)
    gradients = np.square(np.gradient(planes[1:], axis=(1, 2))).sum(axis=(0, 1))
    chroma = uniform_filter(gradients, 3)[2:-2, 2:-2]
    expected = reference.activity(planes[:1])[0] / 2 + 2 * chroma
    np.testing.assert_allclose(colour, expected / 3**2, rtol=1e-3)
    np.testing.assert_allclose(extra, reference.activity(image[3:])[0] / 0.5**2, rtol=1e-3)


def test_finely_quantised_luma_counts_for_less(rng):
    def activity(step):
        damage = Noise(0, False, 1.0, quantisation=Quantisation((step,) * 64))
        tile = Tile({"image": image}, range(4), range(4), measures=Measures(jpeg=(damage,)))
        return stages.DamageActivity()(tile)

    image = normal(rng, 1, 8, 8)
    np.testing.assert_allclose(4 * activity(3), activity(6), rtol=1e-3)
    np.testing.assert_allclose(activity(20), reference.activity(image), rtol=1e-3)


@given(seeds, sides, sides)
def test_skipped_pixels_are_smoothed_and_their_luma_only_a_little(rng, height, width):
    noisy, activity = normal(rng, 2, height + 2, width + 2, 5), rng.random((2, height, width), "f4")
    tile = Tile({"noisy": noisy, "activity": activity}, range(height), range(width))
    middle = noisy[:, 1:-1, 1:-1]
    change = 0.8 * laplace(noisy, axes=(1, 2))[:, 1:-1, 1:-1] / 4
    limits = np.array([0.5, np.inf, np.inf, 0, 0])
    expected = middle + change.clip(-limits, limits) * (activity <= 0.25)[..., None]
    np.testing.assert_allclose(stages.SmoothSkipped(0.5)(tile), expected, atol=1e-5)


@given(seeds, sides, sides, st.sampled_from([0, 1.1, 99]), st.booleans())
def test_fused_layers_skip_what_separate_stages_set_to_zero(rng, height, width, threshold, exact):
    layers = [stages.Convolution(FilterBank(normal(rng, 3, 3, 4)))]
    for size in (1, 3):
        layers += [
            stages.Features(
                FilterBank(normal(rng, 5, 5, 16), normal(rng, size, size, 4, 16)), threshold
            ),
            stages.Selection(AxisTree(normal(rng, 1, 8, 16), np.arange(8, dtype=np.int32)), 8),
            stages.Projection(normal(rng, 8, 16, 36), refines=True, integers=not exact),
        ]
    chain = [stages.Gradients(), stages.Activity(), *layers]
    results = []
    for pipeline in (Pipeline(chain, input_field="luma", fuse=fuse) for fuse in (True, False)):
        luma = normal(np.random.default_rng(0), 2, height + 20, width + 20)
        rows, columns = (
            slice(s.start + 10, s.stop + 10) for s in pipeline.needs(range(height), range(width))
        )
        results.append(pipeline.run(luma[:, rows, columns], range(height), range(width)))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_damage_is_described_in_noise_levels_and_found_in_the_images_units(rng, dtype):
    image = (100 + 10 * normal(rng, 5, 6, 37)).astype(dtype)
    noises = Noise(0, True, 2.0, chroma=0.5, offset=100, growth=0.01), Noise(4, False, 4.0)
    tile = Tile({"image": image}, range(6), range(37), measures=Measures(noise=noises))
    noisy = stages.DescribeDamage("noise")(tile)
    colour = np.tensordot(image[:3] - 100, YCBCR, (0, 1)) / 2
    level = np.sqrt(1 + 0.01 * colour[..., :1])
    np.testing.assert_allclose(noisy[0], np.dstack([colour, level, level / 2]), atol=1e-5)
    np.testing.assert_allclose(
        noisy[1], np.dstack([image[4] / 4, *np.ones((4, 6, 37))]) * [1, 0, 0, 1, 0]
    )
    tile.fields = {"image": image, "noisy": noisy, "restored": np.zeros_like(noisy)}
    expected = [*(image[:3] - 100), np.zeros((6, 37)), image[4]]
    np.testing.assert_allclose(stages.ExtractDamage("noise")(tile), expected, atol=1e-4)


@pytest.mark.parametrize("choice", [-1, 3, 2**31 - 1])
def test_projection_refuses_a_choice_that_no_selection_checked(rng, choice):
    fields = {"features": normal(rng, 1, 4, 4, 2), "choices": np.full((1, 4, 4, 1), choice)}
    with pytest.raises(PluginError, match="do not fit"):
        stages.Projection(normal(rng, 3, 2, 36))(Tile(fields, range(2), range(2)))


def test_regression_overlaps_like_projection(rng):
    features, matrix = normal(rng, 2, 6, 9, 5), normal(rng, 1, 5, 81)
    tile = Tile({"features": features}, range(4), range(7))
    result = stages.Regression(lambda rows: rows @ matrix[0])(tile)
    expected = reference.overlap_add(features, np.zeros((2, 6, 9, 1), int), matrix)
    np.testing.assert_allclose(result, expected, atol=1e-5)


@given(seeds, st.integers(1, 700), st.integers(1, 4), st.sampled_from([16, 24]))
def test_the_hash_follows_the_strongest_axis(rng, count, levels, depth):
    axes, features = normal(rng, 8**levels // 7, 8, 16), normal(rng, count, depth)
    votes = rng.permutation(8**levels).astype(np.int32)
    chosen = AxisTree(axes, votes).select(features)
    np.testing.assert_array_equal(chosen[:, 0], reference.descend(features, axes, votes))
    np.testing.assert_array_equal(AxisTree(axes, votes).select(-4 * features), chosen)
    rounded = AxisTree(axes, votes, integers=True).select(features * np.float32(1e-12))
    assert np.count_nonzero(rounded != chosen) <= 2 + count * levels // 20


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2", "f2", "i8"])
@pytest.mark.parametrize("bands", [1, 3, 7])
def test_to_float_takes_pixels_in_any_layout(rng, dtype, bands):
    interleaved = rng.integers(200, size=(5, 70, bands)).astype(dtype).transpose(2, 0, 1)
    for pixels in (
        interleaved,
        interleaved[:, ::-1, 3:],
        interleaved[..., ::2],
        interleaved.copy(),
    ):
        tile = Tile({"pixels": pixels}, range(5), range(pixels.shape[2]))
        np.testing.assert_array_equal(stages.ToFloat()(tile), pixels)


def test_colour_split_gives_the_luma_and_the_other_bands(rng):
    image = normal(rng, 5, 6, 37)
    luma = stages.ColourSplit(rgb=True, gain=2)(Tile({"image": image}, range(6), range(37)))
    expected = [0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2], image[3], image[4]]
    np.testing.assert_allclose(luma, 2 * np.array(expected), atol=1e-6)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_colour_merge_adds_the_lumas_detail_to_each_colour(rng, scale):
    sharp = normal(rng, 2, 5 * scale, 700 * scale)
    image = normal(rng, 4, 5 * scale - 1, 700 * scale - 2)
    fields = {"enlarged": image, "detail": stages.to_blocks(sharp, scale)}
    tile = Tile(fields, range(1, 5 * scale), range(1, 700 * scale - 1))
    result = stages.ColourMerge(scale, rgb=True, gain=2)(tile)
    np.testing.assert_allclose(result, image + sharp[[0, 0, 0, 1], 1:, 1:-1] / 2, atol=1e-6)


def test_colour_merge_undoes_any_mixing_of_colour_split(rng):
    mixing = {"rgb": True, "gain": 2, "colours": tuple(map(tuple, rng.random((3, 3)) + np.eye(3)))}
    sharp = normal(rng, 4, 10, 600)
    planes = stages.ColourSplit(**mixing)(Tile({"image": sharp}, range(10), range(600)))
    fields = {"enlarged": np.zeros_like(sharp), "detail": stages.to_blocks(planes, 2)}
    result = stages.ColourMerge(2, **mixing)(Tile(fields, range(10), range(600)))
    np.testing.assert_allclose(result, sharp, atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "bands"), [("u1", 1), ("u1", 3), ("i2", 1), ("u2", 3), ("u1", 7)]
)
def test_quantise_rounds_and_clips(rng, dtype, bands):
    limits = np.iinfo(dtype)
    image = normal(rng, bands, 5, 500) * limits.max
    result = stages.Quantise(dtype)(Tile({"image": image}, range(5), range(500)))
    np.testing.assert_array_equal(result, np.rint(image).clip(limits.min, limits.max))


def test_fill_grows_the_mean_of_known_neighbours(rng):
    plane, known = normal(rng, 20, 20), rng.random((20, 20)) < 0.1
    result = plane.copy()
    fill(result[None], np.where(known, 0, UNKNOWN).astype(np.uint8), 3)
    for _ in range(3):
        total, count = (
            sum(np.roll(each, (y - 1, x - 1), (0, 1)) for y, x in np.ndindex(3, 3))
            for each in (plane * known, known * 1)
        )
        plane, known = np.where(~known & (count > 0), total / count.clip(1), plane), count > 0
    np.testing.assert_allclose(result[3:-3, 3:-3], plane[3:-3, 3:-3], atol=1e-6)


def test_a_faint_pixel_takes_after_its_opaque_neighbours():
    colour, alpha = np.full((1, 3, 3), 10, np.float32), np.full((3, 3), 100, np.float32)
    colour[0, 1, 1], alpha[1, 1] = 91, 10
    target = colour[:, 1:2, 1:2].copy()
    favour_opaque(colour, alpha, 255, target)
    assert target.item() == pytest.approx(0.2 * 91 + 0.8 * (8000 + 910) / 810)
