"""The papers' protocol."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import srflow
from engine import reference
from srflow.cli import main
from srflow.formats import write_image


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


def test_colour_is_scored_on_a_recipe_and_on_real_pairs(face, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("sharp/a.png", face)
    write_image("small/a.tif", small := face[::2, ::2])

    def score(*arguments):
        result = CliRunner().invoke(main, ["eval", "sharp", "--json", "--rgb", *arguments])
        return json.loads(result.stdout)["psnr"]

    expected = peak_signal_noise_ratio(face[2:-2, 2:-2], srflow.upscale(small)[2:-2, 2:-2])
    assert score("--small", "small") == pytest.approx(expected)
    assert score() > score("--source", "jpeg=90") + 1 > score("--source", "jpeg=30") + 2
    assert score("--source", "noise=9", "--denoise", "1") > score("--source", "noise=9") + 1
    assert score() == score("--source", "clean") > score("--source", "soft")


def test_a_pair_that_does_not_match_is_named(face, tmp_path):
    write_image(tmp_path / "sharp/a.png", face)
    write_image(tmp_path / "small/b.png", face)
    with pytest.raises(srflow.UsageError, match="one image named a"):
        srflow.evaluate(tmp_path / "sharp", 2, small=tmp_path / "small")
    write_image(tmp_path / "small/a.png", face)
    with pytest.raises(srflow.ImageError, match=r"a\.png.*1/2 of its size"):
        srflow.evaluate(tmp_path / "sharp", 2, small=tmp_path / "small")
