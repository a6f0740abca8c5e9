"""Composing stages: halos, grids and memory."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter

import srflow
from srflow.engine.pipeline import Pipeline
from srflow.kernels.buffers import Workspace
from srflow.stages import Bicubic, Quantise, ToFloat, trim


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


def test_a_plugin_can_add_a_stage_without_minding_tiles(face, own_registry):
    class Soften:
        @srflow.hookimpl
        def srflow_stages(self, stages):
            [place] = [i for i, stage in enumerate(stages) if isinstance(stage, Quantise)]
            stages.insert(place, Blur(2))

    image = face.astype(float)
    expected = uniform_filter(srflow.upscale(image), 5, axes=(0, 1))
    srflow.register(Soften())
    np.testing.assert_allclose(
        srflow.upscale(image, tile=13)[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-9
    )


def test_a_workspace_reuses_only_what_is_released():
    workspace = Workspace()
    kept, dropped = workspace.empty((100,), "f4"), workspace.empty((100,), "f4")
    workspace.release(keep=[kept[10:].reshape(9, 10).T])
    again = workspace.empty((5, 5), "f8")
    assert np.shares_memory(again, dropped)
    assert not np.shares_memory(again, kept)
    assert again.ctypes.data % 64 == 0
