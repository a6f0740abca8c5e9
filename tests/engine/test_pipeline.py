"""Composing stages: halos, grids and memory."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter

import srflow
from srflow.engine.pipeline import Pipeline
from srflow.engine.simplify import fused
from srflow.kernels.buffers import Workspace
from srflow.stages import Bicubic, ColourMerge, Quantise, ToFloat, trim


class Blur(srflow.Stage):
    __hash__ = None  # As in a dataclass.

    def __init__(self, radius, reads="image", writes="image"):
        self.radius, self.reads, self.writes = radius, {reads: radius}, writes

    def __call__(self, tile):
        [field] = tile.fields.values()
        return trim(uniform_filter(field, 2 * self.radius + 1, axes=(1, 2)), self.radius)


def test_halos_add_up_in_the_pixels_of_each_grid():
    pipeline = Pipeline([ToFloat(), Blur(3), Bicubic(4, writes="image"), Blur(5)])
    assert pipeline.zoom == (4, 4)
    assert pipeline.needs(range(40, 80), range(1)) == (range(10 - 7, 20 + 7), range(-7, 7))


def test_an_unused_stage_costs_nothing():
    pipeline = Pipeline([ToFloat(), Blur(9, writes="unused"), Blur(1)])
    assert (len(pipeline.stages), pipeline.halo) == (2, 1)


def test_a_missing_field_is_named():
    with pytest.raises(srflow.PluginError, match="Blur reads 'luma'"):
        Pipeline([ToFloat(), Blur(1, reads="luma")])


def test_a_stage_that_returns_its_halo_is_named():
    class Lazy(Blur):
        def __call__(self, tile):
            return tile["pixels"]

    with pytest.raises(srflow.PluginError, match=r"Lazy must return .*\(planes, 2, 3"):
        Pipeline([Lazy(1, reads="pixels")]).run(np.zeros((1, 4, 5)), range(2), range(3))


def insert_before(kind, new):
    class Plugin:
        @srflow.hookimpl
        def srflow_stages(self, stages):
            [place] = [i for i, stage in enumerate(stages) if isinstance(stage, kind)]
            stages.insert(place, new)

    srflow.register(Plugin())


def test_a_plugin_can_add_a_stage_without_minding_tiles(face, own_registry):
    image = face.astype(float)
    expected = uniform_filter(srflow.upscale(image), 5, axes=(0, 1))
    insert_before(Quantise, Blur(2))
    np.testing.assert_allclose(
        srflow.upscale(image, tile=13)[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-9
    )


def test_a_stage_after_the_merge_still_sees_the_plain_enlargement(face, own_registry):
    class Undo(srflow.Stage):
        reads, writes = {"image": 0, "enlarged": 2}, "image"

        def __call__(self, tile):
            return tile["image"] * 0 + trim(tile["enlarged"], 2)

    expected = srflow.upscale(face, method="bicubic")
    insert_before(Quantise, Undo())
    np.testing.assert_array_equal(srflow.upscale(face, tile=20), expected)


@pytest.mark.parametrize("before", [ColourMerge, Quantise])
@pytest.mark.parametrize("dtype", ["u1", "f2", "f8"])
def test_sharing_a_sweep_changes_no_bit(face, own_registry, before, dtype):
    class Copy(srflow.Stage):
        writes = "enlarged" if before is ColourMerge else "image"
        reads = {writes: 0}

        def __call__(self, tile):
            return tile[self.writes].copy(order="F")

    joined = srflow.upscale(face.astype(dtype), 3)
    insert_before(before, Copy())
    np.testing.assert_array_equal(srflow.upscale(face.astype(dtype), 3), joined)


def test_only_stages_that_feed_each_other_share_a_sweep():
    def sweeps(*stages):
        return [len(getattr(step, "stages", ())) for step in fused(stages)]

    class Dither(Quantise):
        def __call__(self, tile):
            return super().__call__(tile) | 1

    enlarge, merge, quantise = Bicubic(2), ColourMerge(2), Quantise("u1")
    assert sweeps(ToFloat(), enlarge, merge, quantise) == [0, 3]
    assert sweeps(enlarge, merge, Bicubic(Fraction(3, 4), writes="image"), quantise) == [2, 2]
    assert sweeps(enlarge, merge, quantise, Blur(1, reads="enlarged")) == [0, 2, 0]
    assert sweeps(enlarge, quantise) == [0, 0]
    assert sweeps(enlarge, merge, Dither("u1")) == [2, 0]


def test_a_workspace_reuses_only_what_no_view_is_left_of():
    workspace = Workspace()
    kept = sliding_window_view(workspace.empty((100,), "f4")[10:], 3).T
    address = workspace.empty((100,), "f4").ctypes.data
    again = workspace.empty((5, 5), "f8")
    assert again.ctypes.data == address
    assert address % 64 == 0
    assert not np.shares_memory(again, kept)
