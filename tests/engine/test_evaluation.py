"""The papers' protocol."""

import numpy as np
import pytest
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import srflow
from engine import reference


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_bicubic_scores_as_an_independent_implementation_does(face, scale):
    image = face[:95, :119]
    truth = np.rint(rgb2ycbcr(image)[: 95 // scale * scale, : 119 // scale * scale, 0])
    estimate = np.rint(reference.resize(reference.resize(truth, f"1/{scale}"), scale))
    pair = [plane[scale:-scale, scale:-scale] for plane in (truth, estimate)]
    similarity = structural_similarity(
        *pair, data_range=255, gaussian_weights=True, use_sample_covariance=False
    )
    score = srflow.evaluate([image], scale, method="bicubic")
    assert score.psnr == pytest.approx(peak_signal_noise_ratio(*pair, data_range=255), abs=1e-3)
    assert score.ssim == pytest.approx(similarity, abs=1e-5)


def test_every_depth_scores_alike(face):
    eight = srflow.evaluate([face], 3).psnr
    for deep in (face * np.uint16(257), face / 255):
        assert srflow.evaluate([deep], 3).psnr == pytest.approx(eight, abs=0.2)
