"""OME-Zarr on one machine, checked by zarr, ome-zarr-models and ome-types."""

import subprocess
import sys

import numpy as np
import ome_types
import pytest
import skimage.data
import tifffile
import zarr
from ome_zarr_models.v05 import Image

import srflow
from srflow.errors import ImageError

STACK = np.random.default_rng(0).integers(0, 4096, (2, 3, 4, 20, 30), np.uint16)  # t, c, z, y, x


def upscale(source, target, **options):
    return srflow.upscale_file(source, target, method="bicubic", **options)


def each_plane(stack):
    planes = [srflow.upscale(plane, 2, "bicubic") for plane in stack.reshape(-1, *stack.shape[-2:])]
    return np.reshape(planes, (*stack.shape[:-2], *planes[0].shape))


def validated(path):
    group = zarr.open_group(path, mode="r")
    Image.from_zarr(group)
    return group, group.attrs["ome"]["multiscales"][0]


def placing(multiscale, level=0):
    scale, translation = multiscale["datasets"][level]["coordinateTransformations"]
    return scale["scale"], translation["translation"]


def foreign(data, axes, *, chunks="auto", scale=None, path="in.zarr", **attributes):
    """Write version 0.4, as most tools do."""
    group = zarr.create_group(path, zarr_format=2)
    group.create_array("s0", data=data, chunks=chunks)
    transforms = [{"type": "scale", "scale": scale or [1] * data.ndim}]
    listed = [{"name": axis} | ({"unit": "nanometer"} if axis in "zyx" else {}) for axis in axes]
    datasets = [{"path": "s0", "coordinateTransformations": transforms}]
    group.update_attributes({"multiscales": [{"axes": listed, "datasets": datasets}], **attributes})


def test_a_photograph_gets_a_pyramid_and_comes_back_as_it_was():
    photo = skimage.data.coffee()[:301]
    tifffile.imwrite("in.tif", photo, resolution=(20_000, 20_000), resolutionunit="centimeter")
    upscale("in.tif", "out.ome.zarr")
    group, multiscale = validated("out.ome.zarr")
    expected = srflow.upscale(photo, 2, "bicubic")
    np.testing.assert_array_equal(group["0"], expected.transpose(2, 0, 1))
    assert [group[str(level)].shape[1:] for level in range(3)] == [
        (602, 1200),
        (301, 600),
        (151, 300),
    ]
    means = expected.reshape(301, 2, 600, 2, 3).mean((1, 3))
    np.testing.assert_allclose(group["1"], means.transpose(2, 0, 1), atol=0.5)
    assert [axis["name"] for axis in multiscale["axes"]] == ["c", "y", "x"]
    assert multiscale["axes"][2]["unit"] == "micrometer"
    np.testing.assert_allclose(placing(multiscale, 1), [[1, 0.5, 0.5], [0, 0.125, 0.125]])

    upscale("out.ome.zarr", "again.tif")
    with tifffile.TiffFile("again.tif") as file:
        np.testing.assert_array_equal(file.asarray(), srflow.upscale(expected, 2, "bicubic"))
        assert file.pages[0].resolution == pytest.approx((80_000, 80_000))


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_a_tiff_stack_keeps_its_axes_and_sizes(kind):
    metadata = {
        "ome": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2, "TimeIncrement": 9},
        "imagej": {"unit": "um", "spacing": 2, "finterval": 9},
    }[kind] | {"axes": "TZCYX"}
    tifffile.imwrite(
        "in.tif",
        STACK.swapaxes(1, 2),
        photometric="minisblack",
        resolution=(2, 2),
        metadata=metadata,
        **{kind: True},
    )
    upscale("in.tif", "out.zarr")
    group, multiscale = validated("out.zarr")
    np.testing.assert_array_equal(group["0"], each_plane(STACK))
    assert placing(multiscale)[0] == [9, 1, 2, 0.25, 0.25]


def test_a_foreign_stack_keeps_its_place_and_channels():
    window = {"min": 0, "max": 65535, "start": 0, "end": 4095}
    names = ["DAPI", "<GFP> & co", "mCherry"]
    omero = {"channels": [{"label": name, "color": "FFFFFF", "window": window} for name in names]}
    big_endian = STACK.astype(">u2")
    foreign(big_endian, "tczyx", chunks=(1, 2, 3, 8, 8), scale=[1, 1, 500, 80, 80], omero=omero)

    upscale("in.zarr", "out.ome.zarr")
    group, multiscale = validated("out.ome.zarr")
    np.testing.assert_array_equal(group["0"], each_plane(STACK))
    assert placing(multiscale) == ([1, 1, 500, 40, 40], [0, 0, 0, -20, -20])
    assert group.attrs["ome"]["omero"] == omero

    upscale("in.zarr", "out.ome.tif")
    np.testing.assert_array_equal(tifffile.imread("out.ome.tif"), each_plane(STACK))
    pixels = ome_types.from_tiff("out.ome.tif", validate=False).images[0].pixels
    assert (pixels.physical_size_x, pixels.physical_size_x_unit.value) == (40, "nm")
    assert [channel.name for channel in pixels.channels] == names


@pytest.mark.parametrize("colours", [(), ("0000FF", "00FF00", "FF0000")], ids=["rgb", "stains"])
def test_three_channels_share_their_detail_only_if_they_are_rgb(colours):
    photo = skimage.data.astronaut()[:450, 200:260]
    omero = {"channels": [{"color": colour} for colour in colours]}
    foreign(photo.transpose(2, 0, 1), "cyx", chunks=(1, 64, 32), omero=omero)
    srflow.upscale_file("in.zarr", "out.zarr", source="clean", tile=16, threads=1)
    bands = [photo[..., band] for band in range(3)] if colours else [photo]
    expected = np.dstack([srflow.upscale(each, source="clean") for each in bands])
    np.testing.assert_array_equal(zarr.open_array("out.zarr/0"), expected.transpose(2, 0, 1))


def test_what_does_not_fit_is_refused_with_the_cause(tmp_path):
    zarr.create_array("bare.zarr", data=STACK)
    with pytest.raises(ImageError, match="no OME-Zarr image"):
        upscale("bare.zarr", "out.tif")
    foreign(STACK[0, 0, 0], "yx")
    (tmp_path / "in.zarr/s0/0.0").write_bytes(b"cut")
    with pytest.raises(ImageError, match="incomplete or damaged"):
        upscale("in.zarr", "out.tif")
    with tifffile.TiffWriter("mixed.tif") as file:
        file.write(STACK[0, 0, 0]), file.write(STACK[0, 0, 0].T)
    with pytest.raises(ImageError, match="different sizes"):
        upscale("mixed.tif", "out.zarr")
    assert not list(tmp_path.glob("*out*"))


@pytest.mark.parametrize("arguments", [("-f", "zarr"), ("--scheduler", "unused://")])
def test_without_the_extra_one_line_names_it(arguments):
    tifffile.imwrite("in.tif", STACK[0, 0, 0])
    script = (
        "import sys; sys.modules.update(dask=None, distributed=None, zarr=None);"
        "from srflow.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "upscale", "in.tif", *arguments]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode
    assert ended.stderr.endswith("takes `pip install 'srflow[dask]'`\n")
    assert "Traceback" not in ended.stderr
