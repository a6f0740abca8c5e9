"""The self-ensemble of ``cascade``'s restorer."""

import numpy as np
import skimage.data

import srflow
from srflow.engine.planes import apply
from srflow.stages import StartRestoring
from srflow.stages.colour import YCBCR


def test_it_is_the_mean_of_restoring_an_image_as_it_is_and_upside_down(rng):
    method = srflow.get_method("cascade")
    colours = (skimage.data.chelsea()[90:140, 130:190] + rng.normal(0, 8, (50, 60, 3))) @ YCBCR.T
    noisy = np.float32(np.dstack([colours / 5, np.ones((50, 60, 2))])[None])
    once = [StartRestoring(), *method.layer_stages(method.shipped(1), "jpeg-heavy")]
    upright = apply(once, noisy, input_field="noisy")
    turned = apply(once, noisy[:, ::-1, ::-1].copy(), input_field="noisy")[:, ::-1, ::-1]
    result = apply(method.restore("jpeg-heavy")[:-1], noisy, input_field="noisy")
    # Sums in another order tip a few roundings, which later layers amplify.
    assert np.std(result - (upright + turned) / 2) < 0.2 * np.std(upright - turned)
