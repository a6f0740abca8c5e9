"""What ``cascade`` does for a heavily compressed JPEG."""

import dataclasses

import numpy as np
import pytest
import skimage.data

import srflow
from srflow.engine.planes import apply, resize
from srflow.scoring.metrics import psnr
from srflow.stages.colour import YCBCR
from srflow.training.degradation import through_jpeg

SHARP = skimage.data.astronaut()[:320, 64:384]


def compressed(quality):
    small = np.dstack([resize(band / 255, 0.5) for band in np.moveaxis(SHARP, 2, 0)]).clip(0, 1)
    return np.rint(through_jpeg(small, quality) * 255).astype(np.uint8)


def test_a_quarter_of_its_restoration_is_that_of_jor(rng):
    colours = (skimage.data.chelsea()[90:140, 130:190] + rng.normal(0, 8, (50, 60, 3))) @ YCBCR.T
    noisy = np.float32(np.dstack([colours / 5, np.ones((50, 60, 2))])[None])
    cascade, jor = srflow.get_method("cascade"), srflow.get_method("jor")
    own, other, blend = (
        apply(stages[:-1], noisy, input_field="noisy")  # The last stage needs a JPEG's tables.
        for stages in (
            srflow.Method.restore(cascade, "jpeg-heavy"),
            jor.restore("jpeg-heavy"),
            cascade.restore("jpeg-heavy"),
        )
    )
    np.testing.assert_allclose(blend, 0.75 * own + 0.25 * other, atol=1e-4)


def test_the_shipped_models_keep_their_score():
    score = psnr(SHARP, srflow.upscale(compressed(40), 2, "cascade"))
    assert score == pytest.approx(28.69, abs=0.03)


@pytest.mark.parametrize(("quality", "has_own_layers"), [(30, True), (62, True), (63, False)])
def test_it_is_enlarged_by_layers_that_suit_it_better(quality, has_own_layers):
    small, model = compressed(quality), srflow.get_method("cascade").shipped(2)
    without = dataclasses.replace(model, layers={"clean": model.layers["clean"]})
    own, usual = (psnr(SHARP, srflow.upscale(small, model=each)) for each in (model, without))
    assert own > usual if has_own_layers else own == usual
