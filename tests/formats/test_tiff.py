"""TIFF in the many ways that programs write it."""

import imagecodecs
import numpy as np
import ome_types
import pytest
import pyvips
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from formats.samples import enlarged, load, mean_error, photo, run
from srflow.errors import ImageError
from srflow.formats import open_image, read_image, write_image
from srflow.formats.pyramid import halve
from srflow.formats.tiff import pixels as segments
from srflow.formats.tiff import storage, writer


@pytest.fixture
def source(tmp_path):
    return tmp_path / "a.tif"


def first_page(path):
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        return page, page.asarray()


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.float32])
@pytest.mark.parametrize("bands", [1, 3])
def test_sample_types_survive(source, bands, dtype):
    pixels = photo(bands=bands, dtype=dtype)
    tifffile.imwrite(source, pixels, photometric="rgb" if bands == 3 else None, byteorder=">")
    page, written = first_page(run(source).target)
    assert page.is_tiled
    np.testing.assert_array_equal(written, enlarged(pixels), strict=True)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u4", "i4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("compression", ["deflate", "zstd", "lzw", "none"])
def test_every_lossless_compression_holds_every_type(source, compression, dtype):
    pixels = photo(40, 300).astype(dtype)
    write_image(source, pixels, compression=compression)
    np.testing.assert_array_equal(tifffile.imread(source), pixels, strict=True)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    layout=st.sampled_from([{}, {"rowsperstrip": 7}, {"tile": (16, 48)}, {"tile": (144, 128)}]),
    compression=st.sampled_from([None, "lzw", "zstd", "lzma", "lerc", "packbits"]),
    planar=st.booleans(),
    corners=st.lists(st.tuples(st.integers(0, 149), st.integers(0, 99)), min_size=2, max_size=5),
)
def test_any_window_of_any_layout(tmp_path_factory, layout, compression, planar, corners):
    pixels, path = photo(150, 100, dtype=np.uint16), tmp_path_factory.mktemp("tiff") / "a.tif"
    stored = np.moveaxis(pixels, 2, 0) if planar else pixels
    tifffile.imwrite(path, stored, photometric="rgb", compression=compression, **layout)
    with open_image(path, threads=2) as [page]:
        for top, left in corners:
            window = np.s_[top : min(top + 70, 150), left : min(left + 50, 100)]
            np.testing.assert_array_equal(page.pixels[window], pixels[window])


@pytest.mark.parametrize(
    ("mode", "options", "shown"),
    [
        ("1", {"compression": "group4", "tiffinfo": {262: 0}}, "L"),
        ("1", {"compression": "group3"}, "L"),
        ("1", {"compression": "group3", "tiffinfo": {292: 5}}, "L"),
        ("1", {"compression": "group4", "tiffinfo": {266: 2}}, "L"),
        ("1", {}, "L"),
        ("L", {"tiffinfo": {262: 0}}, "L"),
        ("P", {}, "RGB"),
        ("RGB", {"compression": "jpeg"}, "RGB"),
        ("YCbCr", {"compression": "jpeg"}, "RGB"),
        ("YCbCr", {"compression": "tiff_lzw"}, "RGB"),
        ("CMYK", {"compression": "jpeg"}, "CMYK"),
    ],
)
def test_pixels_are_read_as_libtiff_shows_them(source, mode, options, shown):
    Image.fromarray(photo()).convert(mode).save(source, **options)
    assert mean_error(read_image(source)[1].squeeze(), load(source, shown)) < 1


def test_four_bit_grey_spans_eight_bits(source):
    levels = pyvips.Image.new_from_array(
        np.arange(0, 256, 17, np.uint8)[None], interpretation="b-w"
    )
    levels.tiffsave(source, bitdepth=4)
    assert read_image(source)[1].ravel().tolist() == list(range(0, 256, 17))


@pytest.mark.parametrize(
    ("photometric", "bands", "extras"),
    [("separated", 4, ()), ("rgb", 4, (0,)), ("rgb", 5, (2, 0)), ("minisblack", 3, (0, 0))],
)
def test_inks_and_extra_bands_keep_their_meaning(source, photometric, bands, extras):
    pixels = photo(bands=bands)
    pixels[:, :20, -1] = 0
    tifffile.imwrite(
        source, pixels, photometric=photometric, extrasamples=extras, planarconfig="contig"
    )
    page, written = first_page(run(source).target)
    assert (page.photometric.name.lower(), page.extrasamples) == (photometric, extras)
    np.testing.assert_array_equal(written[..., -1], enlarged(pixels[..., -1]))
    assert mean_error(written[..., 0], enlarged(pixels[..., 0])) < 0.5


def test_lab_does_not_wrap_around_at_neutral_grey(source):
    pixels = np.zeros((8, 8, 3), np.int8)
    pixels[:, :4, 1:], pixels[:, 4:, 1:] = -3, 3
    tifffile.imwrite(source, pixels.view(np.uint8), photometric="cielab")
    page, written = first_page(run(source).target)
    assert page.photometric.name == "CIELAB"
    assert np.abs(written.view(np.int8)).max() <= 4


def test_premultiplied_alpha_is_kept_in_tiff_and_undone_for_png(source):
    pixels = np.full((8, 8, 4), (120, 80, 20, 128), np.uint8)
    tifffile.imwrite(source, pixels, extrasamples=["assocalpha"])
    page, written = first_page(run(source).target)
    assert (page.extrasamples, written[8, 8].tolist()) == ((1,), [120, 80, 20, 128])
    assert load(run(source, "b.png").target).getpixel((8, 8)) == (239, 159, 40, 128)


def test_jpeg_tiles_tell_the_engine_their_table(source, tmp_path):
    Image.fromarray(photo()).save(reference := tmp_path / "a.jpg", quality=60)
    pyvips.Image.new_from_array(photo()).tiffsave(source, tile=True, compression="jpeg", Q=60)
    write_image(own := tmp_path / "b.tif", photo(), compression="jpeg", quality=60)
    for path in (source, own):
        assert read_image(path)[0].quantisation.luma == tuple(load(reference).quantization[0])
    assert mean_error(load(own), load(reference)) < 0.5


def test_pages_of_mixed_sizes_are_all_done_twice_over(source):
    with tifffile.TiffWriter(source) as file:
        for pixels in (photo(40, 60), photo(20, 30), photo(30, 20, 1)):
            file.write(pixels, metadata=None)
    with tifffile.TiffFile(run(run(source).target).target) as file:
        assert [page.shape for page in file.pages] == [(160, 240, 3), (80, 120, 3), (120, 80)]


@pytest.mark.parametrize("flag", [1, 0])
def test_pyramid_levels_are_not_pages(source, flag):
    with tifffile.TiffWriter(source) as file:
        for step in (1, 2, 4):
            level = photo(65, 97)[::step, ::step]
            file.write(level, tile=(16, 16), subfiletype=flag * (step > 1), metadata=None)
    assert run(source).pages == 1


def test_an_aperio_slide_gives_its_full_level_and_its_pixel_size(tmp_path):
    header = "Aperio Image Library v10\n"
    with tifffile.TiffWriter(source := tmp_path / "a.svs") as file:
        file.write(
            photo(64, 96), tile=(16, 16), description=f"{header}96x64|MPP = 0.5", metadata=None
        )
        file.write(photo(20, 30), description=f"{header}96x64 -> 30x20", metadata=None)
        file.write(photo(9, 9), description=f"{header}label 9x9", subfiletype=1, metadata=None)
    result = run(source, "b.tif")
    page, _ = first_page(result.target)
    assert (result.pages, page.resolution, page.resolutionunit) == (1, (40_000, 40_000), 3)
    assert result.warnings == (
        "not carried over: its Aperio header, with the objective power",
        "not carried over: its label picture",
    )


def test_a_pyramid_has_every_halving(source):
    tifffile.imwrite(source, photo(555, 301), resolution=(100, 100))
    target = run(source, pyramid=True).target
    expected = enlarged(photo(555, 301))
    with tifffile.TiffFile(target) as file:
        assert len(file.series[0].levels) == 4
        for index, level in enumerate(file.series[0].levels):
            np.testing.assert_array_equal(level.asarray(), expected)
            np.testing.assert_array_equal(pyvips.Image.tiffload(target, page=index), expected)
            expected = halve(expected)
        assert file.pages[1].resolution == (100, 100)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.float32])
def test_halving_averages_blocks(dtype):
    pixels = photo(6, 8, dtype=dtype)
    means = pixels.reshape(3, 2, 4, 2, 3).mean((1, 3), dtype=float)
    np.testing.assert_allclose(halve(pixels), means, atol=1e-6 if dtype == np.float32 else 0.5)


def test_hidden_colour_stays_out_of_a_pyramid(source):
    pixels = np.full((2, 300, 4), (0, 255, 0, 0), np.uint8)
    pixels[:, 1] = 200, 0, 0, 254
    write_image(source, pixels, pyramid=True)
    assert tifffile.imread(source, key=1)[0, :2].tolist() == [[200, 0, 0, 127], [0, 255, 0, 0]]


def test_a_very_wide_picture_gets_smaller_tiles(source, monkeypatch):
    monkeypatch.setattr(storage, "HELD_ROW_BYTES", 128 * 600 * 3)
    write_image(source, pixels := photo(301, 600), pyramid=True)
    assert first_page(source)[0].tile == (128, 128)
    np.testing.assert_array_equal(tifffile.imread(source, key=1), halve(pixels))


def test_bigtiff_is_chosen_by_the_raw_size(source, monkeypatch):
    monkeypatch.setattr(writer, "_BIGTIFF_BYTES", 2**19)
    for side, is_big in ((200, False), (600, True)):
        write_image(source, photo(side, side))
        with tifffile.TiffFile(source) as file:
            assert file.is_bigtiff == is_big


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize("imagej", [True, False])
def test_a_stack_keeps_its_axes_and_calibration(source, imagej, truncate):
    stack = np.stack([photo(bands=1, dtype=np.uint16) // step for step in range(1, 7)])
    settings = {"axes": "ZCYX", "unit": "um", "spacing": 2.0, "Labels": list("abcdef")}
    stack = stack.reshape(3, 2, 37, 53)
    tifffile.imwrite(
        source, stack, imagej=imagej, truncate=truncate, resolution=(1, 1), metadata=settings
    )
    with tifffile.TiffFile(run(source).target) as file:
        assert (file.series[0].axes, file.pages[0].resolution) == ("ZCYX", (2, 2))
        kept = file.imagej_metadata or file.shaped_metadata[0]
        assert (kept["spacing"], kept["Labels"]) == (2, list("abcdef"))
        assert file.pages[0].is_tiled != imagej
        np.testing.assert_array_equal(file.asarray()[2, 1], enlarged(stack[2, 1]))


def test_an_imagej_colour_table_is_kept_over_interpolated_intensities(source):
    table = np.random.default_rng(0).integers(0, 1 << 16, (3, 256), np.uint16)
    tifffile.imwrite(source, photo(bands=1), imagej=True, colormap=table)
    with tifffile.TiffFile(run(source).target) as file:
        np.testing.assert_array_equal(file.asarray(), enlarged(photo(bands=1)))
        np.testing.assert_array_equal(file.pages[0].colormap, table)


@pytest.mark.parametrize("options", [{"scale": 1.5}, {"scale": 2, "pyramid": True}])
def test_ome_xml_describes_each_output_image(tmp_path, options):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    with tifffile.TiffWriter(source := tmp_path / "a.ome.tif", byteorder=">") as file:
        channels = {"axes": "CYX", "Channel": {"Name": ["nuclei", "µ"]}}
        file.write(np.stack([photo(201, 153, 1)] * 2), metadata=channels | sizes)
        file.write(photo(31, 20), metadata=sizes)
    target = run(source, **options).target
    images = ome_types.from_tiff(target).images
    assert [channel.name for channel in images[0].pixels.channels] == ["nuclei", "µ"]
    with tifffile.TiffFile(target) as file:
        assert len(file.series[0].levels) == (2 if "pyramid" in options else 1)
        for image, series, height in zip(images, file.series, (201, 31), strict=True):
            assert (image.pixels.size_y, image.pixels.size_x) == series.keyframe.shape[:2]
            assert image.pixels.size_y * image.pixels.physical_size_y == pytest.approx(height / 2)


def test_one_part_of_an_ome_set_is_refused(source):
    parts = "".join(
        f'<TiffData><UUID FileName="{n}.tif">urn:uuid:{n}</UUID></TiffData>' for n in "ab"
    )
    tifffile.imwrite(source, photo(), description=f"<OME >{parts}</OME>", metadata=None)
    with pytest.raises(ImageError, match="several files"):
        run(source)


def test_another_picture_of_half_the_size_is_a_page(source):
    with tifffile.TiffWriter(source) as file:
        for pixels in (photo(64, 96), photo(32, 48)[::-1]):
            file.write(pixels, tile=(16, 16), metadata=None)
    assert run(source).pages == 2


@pytest.mark.parametrize(
    ("compression", "is_ycbcr"), [(33003, True), (33004, True), (33005, False)]
)
def test_jpeg2000_tiles_have_their_colours(source, compression, is_ycbcr):
    stored = np.asarray(Image.fromarray(photo(32, 32)).convert("YCbCr" if is_ycbcr else "RGB"))
    tile = imagecodecs.jpeg2k_encode(stored, codecformat="j2k", reversible=True, mct=False)
    layout = {"shape": stored.shape, "dtype": "u1", "tile": (32, 32), "photometric": "rgb"}
    tifffile.imwrite(source, iter([tile]), compression=compression, **layout)
    assert mean_error(read_image(source)[1], photo(32, 32)) < 1.5


@pytest.mark.parametrize("is_huge", [False, True])
def test_uncompressed_imagej_slices_lie_one_after_another(source, monkeypatch, is_huge):
    stack = np.stack([photo(bands=1, dtype=np.uint16) // step for step in range(1, 4)])
    tifffile.imwrite(source, stack, imagej=True)
    if is_huge:
        monkeypatch.setattr(writer, "_BIGTIFF_BYTES", 1 << 16)
    target = run(source, compression=None if is_huge else "none").target
    with tifffile.TiffFile(target) as file:
        assert (file.is_bigtiff, len(file.pages)) == (False, 1 if is_huge else 3)
        start = file.pages.first.dataoffsets[0]
    assert target.read_bytes()[start:] == b"".join(enlarged(each).tobytes() for each in stack)


def test_imagej_gets_only_what_it_can_decode(source):
    tifffile.imwrite(source, photo(bands=1), imagej=True)
    assert first_page(run(source).target)[0].predictor == 1
    with pytest.raises(ImageError, match="ImageJ cannot read zstd"):
        run(source, "b.tif", compression="zstd")


def test_ome_regions_and_significant_bits_stay_true(source):
    xml = (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image ID="Image:0">'
        '<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SignificantBits="12" '
        'SizeX="53" SizeY="37" SizeZ="1" SizeC="1" SizeT="1"><TiffData/></Pixels></Image>'
        '<ROI ID="ROI:0"><Union><Point ID="Shape:0" X="3" Y="4">'
        '<Transform A00="1" A01="0" A02="5" A10="0" A11="1" A12="6"/></Point></Union></ROI></OME>'
    )
    tifffile.imwrite(source, photo(bands=1, dtype=np.uint16) >> 4, description=xml, metadata=None)
    written = ome_types.from_tiff(run(source).target)
    [point] = written.rois[0].union
    assert (point.x, point.y, point.transform.a02, point.transform.a12) == (6, 8, 10, 12)
    assert written.images[0].pixels.significant_bits == 16


def test_a_bilevel_scan_can_stay_bilevel(source):
    pages = Image.fromarray(photo(bands=1) > 128), Image.fromarray(photo())
    pages[0].save(source, save_all=True, append_images=pages[1:])
    result = run(source, compression="group4")
    scan, expected = load(result.target), enlarged(pages[0].convert("L")) >= 128
    assert (scan.mode, scan.info["compression"]) == ("1", "group4")
    np.testing.assert_array_equal(scan, expected)
    np.testing.assert_array_equal(tifffile.imread(result.target, key=1), enlarged(photo()))
    assert "others are compressed with deflate" in result.warnings[0]


def test_only_the_next_rows_of_a_huge_row_of_tiles_are_kept(source, monkeypatch):
    monkeypatch.setattr(segments, "KEPT_BYTES", 20 * 100 * 3)
    tifffile.imwrite(source, pixels := photo(150, 100), tile=(64, 64), compression="zstd")
    with open_image(source) as [page]:
        for top in range(0, 140, 5):
            np.testing.assert_array_equal(page.pixels[top : top + 9, :], pixels[top : top + 9])
            assert all(len(rows) <= 20 for _, rows in page.pixels.segments._kept.values())


def test_an_output_that_is_named_as_an_ome_tiff_is_one(tmp_path, source):
    Image.fromarray(photo()).save(source, dpi=(25_400, 25_400), description="a < b & c")
    [image] = ome_types.from_tiff(run(source, "b.ome.tif").target).images
    assert (image.description, image.pixels.size_x) == ("a < b & c", 106)
    assert image.pixels.physical_size_x == pytest.approx(0.5)

    stack = np.arange(6, dtype=np.uint8).reshape(3, 2, 1, 1) + np.zeros((5, 7), np.uint8)
    settings = {"axes": "ZCYX", "unit": "um", "spacing": 2.0}
    tifffile.imwrite(source, stack, imagej=True, resolution=(4, 4), metadata=settings)
    target = run(source, "c.ome.tif").target
    pixels = ome_types.from_tiff(target).images[0].pixels
    assert (pixels.physical_size_y, pixels.physical_size_z) == (0.125, 2)
    with tifffile.TiffFile(target) as file:
        assert (file.series[0].kind, file.series[0].axes) == ("ome", "ZCYX")
        np.testing.assert_array_equal(file.asarray()[..., 0, 0], stack[..., 0, 0])


def test_a_bilevel_map_keeps_its_values_in_group_4(source):
    values = (photo(bands=1) > 128).astype(np.uint8)
    keys = [(34735, "H", 4, (1, 1, 0, 0), False)]
    tifffile.imwrite(source, values, bitspersample=1, extratags=keys, metadata=None)
    np.testing.assert_array_equal(tifffile.imread(run(source).target), enlarged(values) > 0)
    fax = load(run(source, "b.tif", compression="group4").target)
    np.testing.assert_array_equal(fax, enlarged(values) > 0)


def test_rows_too_large_for_a_row_of_tiles_are_written_in_strips(tmp_path, rng, monkeypatch):
    monkeypatch.setattr("srflow.formats.tiff.storage._LARGEST_TILE_ROW_BYTES", 16 * 1000)
    pixels = rng.random((20, 40, 7), np.float32)
    write_image(path := tmp_path / "wide.tif", pixels)
    with tifffile.TiffFile(path) as file:
        assert not file.pages.first.is_tiled
        np.testing.assert_array_equal(file.asarray(), pixels)
