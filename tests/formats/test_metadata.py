"""ICC, EXIF, XMP, IPTC, orientation and resolution."""

import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, IptcImagePlugin, PngImagePlugin

from formats.samples import XMP, catalogue_exif, enlarged, load, mean_error, photo, profile, run
from srflow.formats import Metadata, exif, open_image, read_image, write_image
from srflow.formats.tiff import writer

SUFFIXES = [".jpg", ".png", ".tif", ".webp", ".avif"]


def catalogued(folder, orientation=1, **options):
    path = folder / "a.jpg"
    metadata = {"exif": catalogue_exif(orientation), "xmp": XMP, "icc_profile": profile()}
    Image.fromarray(photo()).save(path, quality=98, dpi=(300, 300), **metadata | options)
    return path


def exif_of(path):
    with Image.open(path) as image:
        tags = image.getexif()
        return dict(tags), tags.get_ifd(34665), tags.get_ifd(34853)


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".btf"])
def test_a_catalogued_photo_survives_a_trip_through_any_format(tmp_path, monkeypatch, suffix):
    if suffix == ".btf":
        monkeypatch.setattr(writer, "_BIGTIFF_BYTES", 0)
    source = catalogued(tmp_path)
    there = run(source, f"b{suffix}").target
    for path, scale in ((there, 2), (run(there, "c.jpg").target, 4)):
        main, details, place = exif_of(path)
        assert (main[270], main[271], details[36867]) == (
            "A caption",
            "Maker",
            "2001:02:03 04:05:06",
        )
        assert (details[40962], details[40963], place[2]) == (53 * scale, 37 * scale, (10, 30, 0))
        info = load(path).info
        assert (info["icc_profile"], info["xmp"]) == (load(source).info["icc_profile"], XMP)
        assert info.get("dpi", [main.get(282)])[0] == pytest.approx(300 * scale, abs=0.02)


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".bmp"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_a_turned_photo_is_turned_exactly_once(tmp_path, orientation, suffix):
    source = catalogued(tmp_path, orientation)
    expected = enlarged(ImageOps.exif_transpose(load(source)))
    there = run(source, f"b{suffix}").target
    for path in (there, run(there, "c.png", scale=1).target):
        assert mean_error(ImageOps.exif_transpose(load(path)), expected) < 3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_strip_drops_everything_and_leaves_the_picture_upright(tmp_path, orientation):
    source = catalogued(tmp_path, orientation, comment="private")
    written = load(run(source, strip=True).target)
    assert [name for name, _ in written.applist] == ["APP0"]
    assert written.info["dpi"] == (600, 600)
    assert mean_error(written, enlarged(ImageOps.exif_transpose(load(source)))) < 3


def test_a_target_width_means_the_picture_as_shown(tmp_path):
    written = load(run(catalogued(tmp_path, 6), width=111).target)
    assert ImageOps.exif_transpose(written).size == (111, 159)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp"])
@pytest.mark.parametrize(
    ("dpi", "expected"), [("scale", (408, 196)), ("keep", (204, 98)), (72, (72, 72))]
)
def test_resolution(tmp_path, suffix, dpi, expected):
    Image.fromarray(photo()).save(source := tmp_path / f"a{suffix}", dpi=(204, 98))
    assert load(run(source, dpi=dpi).target).info["dpi"] == pytest.approx(expected, abs=0.05)


def test_a_fractional_scale_keeps_the_physical_size(tmp_path):
    Image.fromarray(photo()).save(source := tmp_path / "a.tif", dpi=(300, 300))
    written = load(run(source, scale=1.5).target)
    inches = np.divide(written.size, np.array(written.info["dpi"], float))
    np.testing.assert_allclose(inches, (53 / 300, 37 / 300))


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_no_resolution_is_invented(tmp_path, suffix):
    Image.fromarray(photo()).save(source := tmp_path / f"a{suffix}")
    assert "dpi" not in load(run(source).target).info


def test_png_keeps_its_gamma_and_text(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    chunks.add_itxt("Title", "写真", zip=True)
    chunks.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
    Image.fromarray(photo()).save(source := tmp_path / "a.png", pnginfo=chunks)
    info = load(run(source).target).info
    assert (info["gamma"], info["Title"], info["xmp"]) == (1, "写真", XMP)
    assert info["Software"] == "srflow bicubic"
    assert load(run(source, "b.png", strip=True).target).info == {"gamma": 1}
    assert run(source, "b.jpg").warnings == (
        "JPEG cannot hold its gamma or colour space",
        "JPEG cannot hold its text 'Title'",
    )


def test_a_wide_gamut_avif_says_so_in_png_and_warns_elsewhere(tmp_path):
    (source := tmp_path / "a.avif").write_bytes(
        imagecodecs.avif_encode(photo(), primaries=9, transfer=16)
    )
    assert b"cICP\x09\x10\x00\x01" in run(source, "b.png").target.read_bytes()
    assert run(source, "b.tif").warnings == ("TIFF cannot hold its colour space",)


def test_iptc_and_a_long_profile_pass_between_jpeg_and_tiff(tmp_path):
    metadata = Metadata(iptc=b"\x1c\x02\x19\x00\x06Harbor", icc=profile() + bytes(150_000))
    write_image(source := tmp_path / "a.jpg", photo(), metadata=metadata)
    written = load(run(run(source, "b.tif").target, "c.jpg").target)
    assert IptcImagePlugin.getiptcinfo(written) == {(2, 25): b"Harbor"}
    assert written.info["icc_profile"] == metadata.icc


def test_jpeg2000_keeps_its_profile(tmp_path):
    Image.fromarray(photo()).save(source := tmp_path / "a.jp2")
    data, box = source.read_bytes(), b"colr\2\0\0" + (icc := profile())
    header, colour = data.index(b"jp2h") - 4, data.index(b"colr") - 4
    size = int.from_bytes(data[header : header + 4]) + len(icc) - 4
    parts = data[:header], size.to_bytes(4), data[header + 4 : colour], (len(box) + 4).to_bytes(4)
    source.write_bytes(b"".join(parts) + box + data[colour + 15 :])
    assert load(run(source, "b.tif").target).info["icc_profile"] == icc


def test_the_pixel_counts_in_xmp_are_scaled(tmp_path):
    xmp = b'<a GPano:FullPanoWidthPixels="%d"><exif:PixelYDimension>%d</exif:PixelYDimension></a>'
    assert load(run(catalogued(tmp_path, xmp=xmp % (53, 37))).target).info["xmp"] == xmp % (106, 74)


def test_tiff_text_in_any_script_survives(tmp_path):
    tags = [(315, "s", 0, "Zoë 写真".encode(), False)]
    description = "Größe".encode()
    tifffile.imwrite(
        source := tmp_path / "a.tif",
        photo(),
        description=description,
        extratags=tags,
        metadata=None,
    )
    with tifffile.TiffFile(run(source).target) as file:
        assert (file.pages[0].description, file.pages[0].tags[315].value) == ("Größe", "Zoë 写真")


def test_exif_is_patched_in_place_even_past_16_bits():
    block = catalogue_exif().removeprefix(exif.PREFIX)
    patched = exif.replace_numbers(block, {40962: 70_000})
    assert exif.read_numbers(patched) == exif.read_numbers(block) | {40962: 70_000}
    assert sum(old != new for old, new in zip(block, patched, strict=True)) <= 6


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=6),
    st.sampled_from(SUFFIXES[:4]),
)
def test_damaged_exif_does_not_cost_the_picture(tmp_path_factory, damage, suffix):
    block = bytearray(catalogue_exif())
    for position, value in damage.items():
        block[6 + position] = value
    source = catalogued(tmp_path_factory.mktemp("exif"), exif=bytes(block))
    assert read_image(run(source, f"b{suffix}").target)[0].shape == (74, 106, 3)
    with open_image(source) as [page]:
        assert page.metadata.orientation in range(1, 9)
