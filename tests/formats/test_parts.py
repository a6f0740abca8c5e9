"""Every part of a file is carried over, or safe to drop, or named."""

import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from formats.samples import (
    VIDEO,
    XMP,
    catalogue_exif,
    encoded,
    load,
    phone_photo,
    photo,
    photoshop_resource,
    run,
    samsung_trailer,
    with_segment,
    xmp_with,
)
from srflow.formats import write_image
from srflow.formats.boxes import pack_box

MOTION = xmp_with('xmlns:c="http://ns.google.com/photos/1.0/camera/" c:MotionPhoto="1" c:Lens="a"')


def saved(folder, name, data):
    (folder / name).write_bytes(data)
    return folder / name


@pytest.mark.parametrize("kind", ["Ultra HDR", "ISO", "Apple"])
def test_a_gain_map_and_a_video_stay_in_a_jpeg_and_are_named_elsewhere(tmp_path, kind):
    data, gain_map = phone_photo(kind)
    source = saved(tmp_path, "a.jpg", data + VIDEO)
    result = run(source)
    written, image = result.target.read_bytes(), load(result.target)
    assert (written.endswith(b"\xff\xd9" + gain_map + VIDEO), result.warnings) == (True, ())
    first, second = image._getmp()[0xB002]
    start = written.index(b"MPF\0") + 4 + second["DataOffset"]
    assert (first["Size"], written[start:][: second["Size"]]) == (start, gain_map)
    assert image.info.get("xmp") == load(source).info.get("xmp")
    assert written.count(b"iso:ts:21496") == data.count(b"iso:ts:21496")

    result = run(source, "b.png")
    assert result.warnings == ("PNG cannot hold its HDR gain map", "PNG cannot hold its video")
    assert b"hdrgm:Version" not in result.target.read_bytes()
    result = run(source, "b.jpg", strip=True)
    assert result.warnings == ("not carried over: its HDR gain map", "not carried over: its video")
    assert [name for name, _ in load(result.target).applist] == ["APP0"]


def test_xmp_announces_a_video_only_while_it_is_there(tmp_path):
    source = saved(tmp_path, "a.jpg", encoded("JPEG", xmp=MOTION) + VIDEO)
    assert load(run(source).target).info["xmp"] == MOTION
    already_cut = saved(tmp_path, "b.jpg", encoded("JPEG", xmp=MOTION))
    for result in (run(source, "c.webp"), run(already_cut)):
        xmp = load(result.target).info["xmp"]
        assert (b"MotionPhoto" in xmp, b'c:Lens="a"' in xmp) == (False, True)


@pytest.mark.parametrize("end_marker", [b"\xff\xd9", b""])
def test_samsungs_trailer_follows_the_picture(tmp_path, end_marker):
    source = saved(tmp_path, "a.jpg", encoded("JPEG")[:-2] + end_marker + samsung_trailer())
    result = run(source)
    assert result.target.read_bytes().endswith(b"\xff\xd9" + samsung_trailer())
    assert (result.warnings, run(source, "b.tif").warnings) == ((), ("TIFF cannot hold its video",))


def test_the_second_view_of_a_stereo_pair_is_named(tmp_path):
    data = encoded("MPO", save_all=True, append_images=[Image.fromarray(photo()[::-1])])
    result = run(saved(tmp_path, "a.jpg", data))
    assert result.warnings == ("not carried over: its second picture",)
    assert b"MPF" not in result.target.read_bytes()


def test_photoshops_paths_pass_between_jpeg_and_tiff(tmp_path):
    kept = {2000: bytes(range(26)) * 2, 2999: b"\x03Cut", 1034: b"\1"}
    resources = b"".join(
        photoshop_resource(*each) for each in (kept | {1036: b"x", 1977: b""}).items()
    )
    source = saved(
        tmp_path, "a.jpg", with_segment(encoded("JPEG"), 0xED, b"Photoshop 3.0\0" + resources)
    )
    there = run(source, "b.tif")
    assert there.warnings == ("not carried over: its Photoshop resource 1977",)
    assert load(run(there.target, "c.jpg").target).info["photoshop"] == kept
    assert run(there.target, "d.png").warnings == (
        "PNG cannot hold its Photoshop paths and settings",
    )


def unknown_png():
    (chunks := PngImagePlugin.PngInfo()).add(b"zzZz", b"data")
    return encoded("PNG", pnginfo=chunks)


def unknown_webp():
    content = encoded("WEBP", xmp=XMP)[8:] + b"ZZZZ\4\0\0\0data"
    return b"RIFF" + struct.pack("<I", len(content)) + content


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: with_segment(encoded("JPEG"), 0xE7, b"Ne\x1bw\0data"), "APP7 segment 'New'"),
        (unknown_png, "'zzZz' chunk"),
        (unknown_webp, "'ZZZZ' chunk"),
        (lambda: encoded("GIF")[:-1] + b"!\xff\x0bNEWTHING1.0\1x\0;", "'NEWTHING' extension"),
        (lambda: encoded("AVIF") + pack_box(b"zzzz", b"data"), "'zzzz' box"),
        (lambda: encoded("AVIF") + pack_box(b"mpvd", VIDEO), "video"),
        (lambda: encoded("JPEG2000") + pack_box(b"xml ", b"<a>fresco</a>"), "'xml' box"),
        (lambda: encoded("TIFF", tiffinfo={65123: "data"}), "tag 65123"),
        (lambda: encoded("PPM").replace(b"\n", b"\n# note\n", 1), "comment"),
        *(
            (lambda kind=kind: encoded(kind) + b"more data", "trailer of 9 bytes")
            for kind in ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "JPEG2000", "BMP", "PPM")
        ),
    ],
)
def test_what_srflow_has_never_heard_of_is_named(tmp_path, make, name):
    assert run(saved(tmp_path, "a.jpg", make()), "b.tif").warnings == (
        f"not carried over: its {name}",
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "AVIF", "JPEG2000", "TIFF", "BMP"])
def test_a_plain_file_with_padding_gives_no_warning(tmp_path, kind):
    assert run(saved(tmp_path, "a.jpg", encoded(kind) + bytes(11)), "b.tif").warnings == ()


def test_the_second_picture_of_a_heic_is_named(tmp_path):
    heic = pillow_heif.from_pillow(Image.fromarray(photo(64, 64)))
    heic.add_from_pillow(Image.fromarray(photo(64, 80)))
    heic.save(data := io.BytesIO(), thumbnails=[32])
    result = run(saved(tmp_path, "a.heic", data.getvalue()), "b.png")
    assert result.warnings == ("not carried over: its second picture",)


@pytest.mark.parametrize(("kind", "suffix"), [("GIF", ".gif"), ("JPEG", ".jpg")])
def test_a_comment_stays_in_its_format(tmp_path, kind, suffix):
    source = saved(tmp_path, f"a{suffix}", encoded(kind, comment=b"word " * 99))
    assert (b"word " * 40) in run(source).target.read_bytes()
    assert run(source, "b.webp").warnings == ("WebP cannot hold its comment",)


def test_exif_follows_the_subject_and_outranks_a_placeholder_resolution(tmp_path):
    (exif := Image.Exif()).update({282: 300, 283: 300, 296: 2, 34665: {37396: (10, 20, 4, 6)}})
    written = load(run(saved(tmp_path, "a.jpg", encoded("JPEG", exif=exif, dpi=(72, 72)))).target)
    tags = written.getexif()
    assert (tags[282], tags.get_ifd(34665)[37396]) == (600, (20, 40, 8, 12))


@pytest.mark.parametrize("name", ["b.tif", "b.zarr"])
@pytest.mark.parametrize(
    "options",
    [
        {
            "ome": True,
            "metadata": {
                "Creator": "secret",
                "Name": "secret",
                "Description": "secret",
                "Channel": {"Name": ["secret"] * 2},
            },
        },
        {"imagej": True, "metadata": {"Info": "secret", "Labels": ["secret"] * 2, "by": "secret"}},
        {"metadata": {"by": "secret"}},
    ],
)
def test_strip_leaves_a_stack_its_axes_and_no_name(tmp_path, options, name):
    options = options | {"metadata": options["metadata"] | {"axes": "CYX"}}
    tifffile.imwrite(source := tmp_path / "a.tif", np.stack([photo(bands=1)] * 2), **options)
    if name == "b.zarr":
        source = run(source, "named.zarr").target
    target = run(source, name, strip=True).target
    content = (target / "zarr.json" if target.is_dir() else target).read_bytes()
    assert not any("secret".encode(code) in content for code in ("ascii", "utf-16-le"))
    if name == "b.tif":
        with tifffile.TiffFile(target) as file:
            assert file.series[0].axes == "CYX"


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp", ".avif", ".gif"])
def test_strip_leaves_no_text_in_any_format(tmp_path, suffix):
    source = saved(
        tmp_path, "a.jpg", encoded("JPEG", exif=catalogue_exif(), xmp=XMP, comment="Maker")
    )
    content = run(source, f"b{suffix}", strip=True).target.read_bytes()
    assert not any(word in content for word in (b"Maker", b"caption", b"harbour", b"srflow"))


def test_an_xmp_sidecar_is_named(tmp_path):
    write_image(source := tmp_path / "a.png", photo())
    saved(tmp_path, "a.xmp", XMP)
    assert run(source).warnings == ("not carried over: its .xmp sidecar",)


def test_libultrahdr_still_shows_the_highlights(tmp_path):
    light = np.ones((64, 96, 4), np.float16)
    light[:, :48, :3], light[:, 48:, :3] = 0.2, 4
    source = saved(tmp_path, "a.jpg", imagecodecs.ultrahdr_encode(light))
    result = run(source)
    before, after = (
        imagecodecs.ultrahdr_decode(path.read_bytes()) for path in (source, result.target)
    )
    assert (after.shape, result.warnings) == ((128, 192, 4), ())
    assert after[64, 160, 0] > 3
    np.testing.assert_allclose(after[64, (20, 160)], before[32, (10, 80)], rtol=0.03)
