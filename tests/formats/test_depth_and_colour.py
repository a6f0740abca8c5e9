"""Any bit depth keeps its brightness, and any colour space its look."""

import io

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from formats.samples import catalogue_exif, enlarged, load, mean_error, photo, run
from srflow.formats import read_image
from srflow.formats.depth import narrow, stretch


def at_depth(bits, bands=3):
    return np.rint(photo(bands=bands) / 255 * (2**bits - 1)).astype("u1" if bits <= 8 else "u2")


def in_srgb(image):
    own = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
    return ImageCms.profileToProfile(image, own, ImageCms.createProfile("sRGB"))


@pytest.mark.parametrize("bits", range(1, 17))
def test_narrowing_undoes_stretching(bits):
    values = np.arange(2**bits).astype("u1" if bits <= 8 else "u2")
    stretched = stretch(values, 2**bits - 1)
    assert stretched[-1] == np.iinfo(values.dtype).max
    np.testing.assert_array_equal(narrow(stretched, 2**bits - 1), values)


@pytest.mark.parametrize("suffix", [".tif", ".jp2"])
@pytest.mark.parametrize("bits", [1, 3, 7, 10, 12, 15])
def test_a_picture_of_any_depth_stays_as_bright(tmp_path, bits, suffix):
    pixels = at_depth(bits, 1 if bits == 1 else 3)
    if suffix == ".tif":
        tifffile.imwrite(source := tmp_path / "a.tif", pixels, bitspersample=bits)
    else:
        data = imagecodecs.jpeg2k_encode(pixels, bitspersample=bits, reversible=True)
        (source := tmp_path / "a.jp2").write_bytes(data)
    expected = pixels.mean() / (2**bits - 1) * 255
    assert np.mean(load(run(source, "b.jpg").target)) == pytest.approx(expected, abs=1.5)
    with tifffile.TiffFile(run(source, "b.tif").target) as file:
        stored, mean = file.pages.first.bitspersample, file.asarray().mean()
    assert stored == max(bits, 8)
    assert mean / (2**stored - 1) * 255 == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize("lossless", [False, True])
def test_a_jpeg_of_twelve_bits(tmp_path, lossless):
    data = imagecodecs.jpeg8_encode(at_depth(12, 1), 98, bitspersample=12, lossless=lossless)
    (source := tmp_path / "a.jpg").write_bytes(data)
    assert mean_error(read_image(source)[1].squeeze() / 257, photo(bands=1)) < 1


@pytest.mark.parametrize(("bits", "level"), [(10, 90), (12, 100)])
def test_an_hdr_avif_keeps_its_depth_and_its_tag(tmp_path, bits, level):
    data = imagecodecs.avif_encode(
        at_depth(bits), level, bitspersample=bits, primaries=9, transfer=16
    )
    (source := tmp_path / "a.avif").write_bytes(data)
    result = run(source)
    written = result.target.read_bytes()
    assert (b"colrnclx\0\x09\0\x10" in written, result.warnings) == (True, ())
    assert mean_error(imagecodecs.avif_decode(written), enlarged(at_depth(bits))) < 2**bits / 100


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_avif_turns_its_alpha_with_its_colour(tmp_path, orientation):
    Image.fromarray(photo(bands=4)).save(
        source := tmp_path / "a.avif", quality=98, exif=catalogue_exif(orientation)
    )
    expected = enlarged(ImageOps.exif_transpose(load(source)))
    for name in ("b.avif", "b.bmp"):
        assert mean_error(ImageOps.exif_transpose(load(run(source, name).target)), expected) < 3


@pytest.mark.parametrize("name", ["b.png", "b.jpg"])
def test_a_heic_in_display_p3_looks_the_same_in_any_viewer(tmp_path, name):
    heic = pillow_heif.from_pillow(Image.new("RGB", (64, 64), (200, 100, 50)))
    heic.save(
        source := tmp_path / "a.heic", quality=95, color_primaries=12, transfer_characteristics=13
    )
    shown = in_srgb(load(run(source, name).target)).getpixel((9, 9))
    np.testing.assert_allclose(shown, (215, 93, 31), atol=4)


@pytest.mark.parametrize("name", ["b.tif", "b.png"])
def test_a_cameras_adobe_rgb_gets_its_profile(tmp_path, name):
    exif = Image.Exif()
    exif[34665] = {40961: 0xFFFF, 40965: {1: "R03"}}
    Image.new("RGB", (8, 8), (200, 100, 50)).save(source := tmp_path / "a.jpg", exif=exif)
    with Image.open(run(source, name).target) as written:
        assert written.getexif().get_ifd(40965) == {1: "R03"}
        np.testing.assert_allclose(in_srgb(written).getpixel((4, 4)), (227, 100, 42), atol=3)
