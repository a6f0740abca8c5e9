"""Which axes of an array are an image, and which of its bands are alpha."""

import dask.array as da
import numpy as np
import pytest
import skimage.data
from PIL import Image

import srflow

PHOTO = skimage.data.astronaut()[100:130, 200:240]
FRAMES = np.stack([PHOTO, PHOTO[::-1], 255 - PHOTO, PHOTO // 2])
HOLE = np.hypot(*(np.indices(PHOTO.shape[:2]) - 15.0)) < 8


def upscale(array, chunks, **options):
    if chunks is None:
        return srflow.upscale(array, **options)
    lazy = srflow.upscale(da.from_array(array, chunks), **options)
    result = lazy.compute()
    assert result.shape == lazy.shape
    return result


@pytest.mark.parametrize("chunks", [None, 25, 1000])
@pytest.mark.parametrize(
    ("arrange", "channel_axis"),
    [
        (lambda frames: frames[0].transpose(2, 0, 1), 0),
        (lambda frames: frames.transpose(0, 3, 1, 2), 1),
        (lambda frames: frames.reshape(2, 2, *frames.shape[1:]), -1),
    ],
    ids=["CHW", "NCHW", "TZHWC"],
)
def test_each_image_of_a_batch_is_upscaled_as_if_alone(arrange, channel_axis, chunks):
    expected = arrange(np.stack([srflow.upscale(frame) for frame in FRAMES]))
    result = upscale(arrange(FRAMES), chunks, channel_axis=channel_axis)
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("chunks", [None, 25])
def test_four_slices_without_bands_are_not_rgba(chunks):
    stack = FRAMES[..., 0] * ~HOLE
    expected = np.stack([srflow.upscale(plane) for plane in stack])
    np.testing.assert_array_equal(upscale(stack, chunks, channel_axis=None), expected)


@pytest.mark.parametrize(
    ("shape", "channel_axis"),
    [
        ((3, 256, 384), "auto"),
        ((300, 64, 64), "auto"),
        ((2, 3, 16, 16), "auto"),
        ((16, 16, 3), 3),
        ((16, 16), 0),
        ((16, 16, 3), "last"),
    ],
)
def test_a_layout_in_doubt_is_refused(shape, channel_axis):
    with pytest.raises(srflow.UsageError, match="channel_axis"):
        srflow.upscale(np.zeros(shape, np.uint8), channel_axis=channel_axis)


@pytest.mark.parametrize("chunks", [None, 25])
@pytest.mark.parametrize("bands", [2, 4])
@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("f4", 1)])
def test_a_last_band_of_data_with_zeros_leaves_the_others_alone(dtype, white, bands, chunks):
    data = (np.dstack([PHOTO, PHOTO[..., 0] * ~HOLE])[..., -bands:] / 255 * white).astype(dtype)
    data[0, 0] = white  # A saturated pixel does not make it alpha.
    result = upscale(data, chunks, source="clean")
    np.testing.assert_array_equal(result, srflow.upscale(data, alpha="separate", source="clean"))
    assert not np.array_equal(result, srflow.upscale(data, alpha="coverage", source="clean"))


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("f4", 1)])
def test_a_cut_out_of_any_depth_keeps_its_alpha(dtype, white):
    pixels = (np.dstack([PHOTO / 255, ~HOLE]) * white).astype(dtype)
    np.testing.assert_array_equal(srflow.upscale(pixels), srflow.upscale(pixels, alpha="coverage"))
    assert not np.array_equal(srflow.upscale(pixels), srflow.upscale(pixels, alpha="separate"))


def test_a_deep_pillow_image_keeps_its_depth_and_its_transparent_value():
    image = Image.fromarray(np.where(HOLE, 7, 40_000).astype(np.uint16))
    image.info["transparency"] = 7
    result = srflow.upscale(image)
    assert (result.mode, result.info["transparency"]) == ("I;16", 7)
    np.testing.assert_array_equal(result, np.asarray(image).repeat(2, 0).repeat(2, 1))


def test_a_scale_for_each_axis_is_refused():
    with pytest.raises(srflow.UsageError, match="one number"):
        srflow.upscale(PHOTO, (2, 3))
