"""KeepFlat, on detail that is made up in place of a model's."""

import numpy as np
import pytest

from srflow import stages
from srflow.engine.pipeline import Pipeline
from srflow.engine.planes import resize
from srflow.stages.measures import Measures

SIDE, MARGIN = 24, 12


def kept_flat(luma, wanted, scale, parts=1, hard=False):
    """Return bicubic plus the detail that KeepFlat leaves of layers that would give `wanted`."""
    plain = resize(luma, scale)
    detail = stages.to_blocks((wanted - plain)[None], scale).astype(np.float32)

    class Layers(stages.Stage):
        reads, writes = {"luma": 0}, "detail"

        def __call__(self, tile):
            return detail[:, tile.rows][:, :, tile.columns].copy()

    chain = [stages.Gradients(), Layers(), stages.KeepFlat(scale, hard=hard)]
    pipeline = Pipeline(chain, input_field="luma")
    rows, results = range(MARGIN, MARGIN + SIDE), []
    for left in range(MARGIN, MARGIN + SIDE, SIDE // parts):
        columns = range(left, left + SIDE // parts)
        window = luma[np.ix_(*pipeline.needs(rows, columns))].astype(np.float32)[None]
        results.append(pipeline.run(window, rows, columns, measures=Measures(artwork=(0,))))
    blocks = np.concatenate(results, axis=2)[0].reshape(SIDE, SIDE, scale, scale)
    return inner(plain, scale) + blocks.swapaxes(1, 2).reshape(SIDE * scale, -1)


def inner(large, scale):
    return large[MARGIN * scale : -MARGIN * scale, MARGIN * scale : -MARGIN * scale]


def stripes(scale, *runs):
    """Return an enlarged picture of upright stripes, each a shade and a width in small pixels."""
    row = np.concatenate([np.full(round(width * scale), float(shade)) for shade, width in runs])
    return np.tile(row, (len(row), 1))


def box(sharp, scale):
    return sharp.reshape(len(sharp) // scale, scale, -1, scale).mean(axis=(1, 3))


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_specks_go_and_a_line_between_two_equal_pixels_stays(rng, scale):
    sharp = stripes(scale, (0, 19), (0, 1 - 1 / scale), (1, 2 / scale), (0, 7 - 1 / scale), (1, 21))
    specks = rng.uniform(-0.015, 0.015, sharp.shape) * (resize(box(sharp, scale), scale) != 0)
    result = kept_flat(box(sharp, scale), sharp + specks * (sharp < 1), scale)
    errors, columns = (
        np.abs(result - inner(sharp, scale)),
        np.arange(SIDE * scale) // scale + MARGIN,
    )
    assert errors[:, ~np.isin(columns, (19, 20))].max() < 1e-5
    assert errors.max() < 0.03


def test_a_ground_that_the_reductions_ringing_hides_is_estimated(rng):
    sharp = stripes(4, (1, 22.25), (0, 3.25), (1, 22.5))
    luma = resize(sharp, 1 / 4)
    assert np.abs(luma[:, 23:25]).min() > 0.005
    result = kept_flat(luma, sharp + rng.uniform(-0.04, 0.04, sharp.shape), 4)
    assert np.abs(result[:, (23 - MARGIN) * 4 : (25 - MARGIN) * 4]).max() < 0.012


def test_a_reductions_overshoot_beside_a_known_ground_goes(rng):
    sharp = stripes(4, (0.2, 23.5), (1, 1), (0.2, 23.5))
    luma = resize(sharp, 1 / 4)
    assert 0.2 - luma[0, 22] > 0.025 * np.ptp(luma)
    result = kept_flat(luma, sharp + rng.uniform(-0.05, 0.05, sharp.shape), 4)
    np.testing.assert_allclose(result[:, (22 - MARGIN) * 4 : (23 - MARGIN) * 4], 0.2, atol=1e-5)


def test_a_ground_whose_rounding_leaves_no_equal_pixels_loses_its_specks(rng):
    sharp = stripes(4, (0.2, 24), (1, 24))
    luma = box(sharp, 4)
    luma[::2, :24] += 1 / 255
    result = kept_flat(luma, sharp + rng.uniform(-0.05, 0.05, sharp.shape), 4)
    beside_the_edge = result[:, (21 - MARGIN) * 4 : (24 - MARGIN) * 4]
    np.testing.assert_allclose(beside_the_edge, 0.2, atol=1.01 / 255)


def test_hard_pixels_are_each_a_ground(rng):
    luma = (rng.random((48, 48)) < 0.5).astype(float)
    sharp = luma.repeat(4, 0).repeat(4, 1)
    result = kept_flat(luma, sharp + rng.uniform(-0.15, 0.15, sharp.shape), 4, hard=True)
    np.testing.assert_allclose(result, inner(sharp, 4), atol=1e-5)


def test_a_faint_line_beside_a_strong_edge_stays():
    sharp = stripes(4, (0, 22), (0.04, 1), (0, 2), (1, 23))
    line = kept_flat(box(sharp, 4), sharp, 4)[:, (22 - MARGIN) * 4 : (23 - MARGIN) * 4]
    assert line.min() > 0.02


def test_a_faint_slanted_line_beside_a_strong_edge_does_not_turn_into_squares():
    y, x = np.indices((192, 192))
    sharp = np.where(abs(y - 96) < 4, 0, np.where(abs(x - y) < 3, 0.85, 1))
    errors = np.abs(kept_flat(resize(sharp, 1 / 4), sharp, 4) - inner(sharp, 4))
    assert errors[inner(sharp, 4) == 0.85].mean() < 0.01


def test_the_rim_of_a_cut_out_photograph_stays_smooth():
    y, x = np.indices((192, 192))
    sharp = np.where(x < 96, 1, 0.1 + y / 400 + x / 800)
    result = kept_flat(box(sharp, 4), sharp, 4)
    np.testing.assert_allclose(result, inner(sharp, 4), atol=1e-5)


def test_a_photograph_in_artwork_is_left_alone(rng):
    luma = rng.random((48, 48))
    wanted = resize(luma, 2) + rng.normal(0, 0.01, (96, 96))
    np.testing.assert_allclose(kept_flat(luma, wanted, 2), inner(wanted, 2), atol=1e-6)


def test_the_result_does_not_depend_on_the_tiles(rng):
    sharp = (rng.random((12, 12)) < 0.3).repeat(15, 0).repeat(15, 1).astype(float)
    sharp = np.pad(sharp, 6)
    luma, wanted = resize(sharp, 1 / 4), sharp + rng.normal(0, 0.03, sharp.shape)
    np.testing.assert_array_equal(kept_flat(luma, wanted, 4), kept_flat(luma, wanted, 4, parts=8))
