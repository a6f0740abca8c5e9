"""The pool of training patches that are cut out on demand."""

import numpy as np
import pytest

from srflow import FilterBank
from srflow.testing import sample_image
from srflow.training import Patches, PatchPool, TrainingSet
from srflow.training.degradation import parse_source
from srflow.training.example import Example

BANK = FilterBank(np.random.default_rng(0).standard_normal((7, 7, 5), np.float32))
PER_IMAGE = 22 * 22


def two_images(low=None):
    examples = [Example(np.float32(sample_image(seed, 48) / 255), low=low) for seed in (0, 1)]
    return TrainingSet(examples, 2, parse_source("bicubic"), threads=2)


@pytest.mark.parametrize("pyramid", [False, True])
@pytest.mark.parametrize("count", [1, 2 * PER_IMAGE, 10_000])
def test_all_ways_to_read_it_agree(count, pyramid):
    pool = PatchPool(two_images(), BANK, count, pyramid=pyramid)
    whole, some = pool.take(), np.arange(0, count, 7)
    assert len(pool) == len(whole) == count
    np.testing.assert_array_equal(pool.take(some).targets, whole.targets[some])
    gathered = pool.gather("", lambda part: part.features, 5, np.float32)
    np.testing.assert_array_equal(gathered, whole.features)


def test_a_pyramid_starts_with_every_patch_at_full_size():
    data = two_images()
    expected = Patches.join(image.patches(BANK) for image in data.whole(rounded=False))
    assert len(PatchPool(data, BANK, 0, pyramid=True)) == len(expected) == 2 * PER_IMAGE
    taken = PatchPool(data, BANK, 3000, pyramid=True).take()
    np.testing.assert_array_equal(taken.targets[: len(expected)], expected.targets)


def test_a_pyramid_ends():
    assert 10_000 < len(PatchPool(two_images(), BANK, 10**9, pyramid=True)) < 25 * 2 * PER_IMAGE
    pairs = two_images(low=np.zeros((24, 24), np.float32))
    assert len(PatchPool(pairs, BANK, 10**9, pyramid=True)) == 2 * PER_IMAGE
