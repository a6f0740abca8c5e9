"""Georeferencing, checked with GDAL."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine, RPCTransformer

from formats.samples import photo, run
from srflow.errors import ImageError, UsageError
from srflow.formats import write_image

NORTH_UP = Affine(10, 0, 500_000, 0, -10, 4_000_000)
ROTATED = Affine(8, 6, 500_000, 6, -8, 4_000_000)


def write_map(path, pixels, tags=None, **profile):
    bands = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    count, height, width = bands.shape
    profile = {"crs": "EPSG:32633", "transform": NORTH_UP} | profile
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile
    ) as file:
        file.write(bands)
        file.update_tags(**tags or {})
    return path


def corners(path):
    with rasterio.open(path) as file:
        return [file.xy(y, x, offset="ul") for x in (0, file.width) for y in (0, file.height)]


@pytest.mark.parametrize("name", ["b.tif", "b.png"])
@pytest.mark.parametrize("size", [{"scale": 2}, {"scale": 1.5}, {"width": 100}])
@pytest.mark.parametrize("kind", ["Area", "Point"])
@pytest.mark.parametrize("transform", [NORTH_UP, ROTATED])
def test_a_map_covers_the_same_ground(tmp_path, transform, kind, size, name):
    source = write_map(tmp_path / "a.tif", photo(), {"AREA_OR_POINT": kind}, transform=transform)
    result = run(source, name, **size)
    np.testing.assert_allclose(corners(result.target), corners(source), atol=1e-6, rtol=0)
    assert result.warnings == ()
    with rasterio.open(result.target) as file:
        assert file.crs == "EPSG:32633"
        assert name == "b.png" or file.tags()["AREA_OR_POINT"] == kind


def test_control_points_and_camera_models_follow_the_pixels(tmp_path):
    points = [
        GroundControlPoint(row, column, column, -row) for row, column in ((0, 0), (5, 40), (30, 7))
    ]
    with rasterio.open(
        run(write_map(tmp_path / "a.tif", photo(), transform=None, gcps=points)).target
    ) as file:
        assert [(point.row, point.col, point.x) for point in file.gcps[0]][1] == (10, 80, 40)
    one, east, north = np.eye(20)[:3].tolist()
    model = RPC(0, 1, 50, 1, one, north, 18, 18, 10, 1, one, east, 26, 26)
    with rasterio.open(run(write_map(tmp_path / "b.tif", photo(), rpcs=model)).target) as file:
        old, new = (
            RPCTransformer(each).rowcol(10.2, 50.3, op=float) for each in (model, file.rpcs)
        )
    np.testing.assert_allclose(new, np.multiply(old, 2))


@pytest.mark.parametrize(
    ("dtype", "hole"), [(np.int16, -32768), (np.float32, np.nan), (np.float32, -3.4028235e38)]
)
def test_holes_neither_spread_nor_bleed(tmp_path, dtype, hole):
    heights = np.full((40, 300), 100, dtype)
    heights[16:32, 16:32] = hole
    options = {
        "nodata": float(dtype(hole)),
        "tiled": True,
        "blockxsize": 16,
        "blockysize": 16,
        "sparse_ok": True,
    }
    source = write_map(tmp_path / "a.tif", heights, **options)
    with rasterio.open(run(source, pyramid=True).target) as file:
        written, overview = (
            file.read(1, masked=True, out_shape=(80 // n, 600 // n)) for n in (1, 2)
        )
        assert file.overviews(1) == [2, 4]
    assert (written.mask[32:64, 32:64].all(), written.mask.sum(), overview.mask.sum()) == (
        True,
        1024,
        256,
    )
    np.testing.assert_allclose([*written.compressed(), *overview.compressed()], 100, atol=1e-3)


def test_band_names_stay_and_stale_statistics_go(tmp_path):
    with rasterio.open(source := write_map(tmp_path / "a.tif", photo(bands=5)), "r+") as file:
        file.set_band_description(5, "près infrarouge")
        file.update_tags(1, STATISTICS_MAXIMUM=7)
    with rasterio.open(run(source).target) as file:
        assert (file.count, file.descriptions[4], file.tags(1)) == (5, "près infrarouge", {})


def test_a_cloud_optimised_map_keeps_its_mask_and_its_layout(tmp_path):
    with rasterio.open(plain := write_map(tmp_path / "a.tif", photo(300, 300)), "r+") as file:
        file.write_mask(np.broadcast_to(np.arange(300) >= 100, (300, 300)).copy())
    rasterio.shutil.copy(
        plain, source := tmp_path / "cog.tif", "COG", compress="JPEG", blocksize=128
    )
    result = run(source)
    with rasterio.open(result.target) as file:
        assert (result.pages, file.count, file.overviews(1)) == (1, 3, [2, 4])
        for step in (1, 2):
            mask = file.read_masks(1, out_shape=(600 // step,) * 2)
            assert (mask == 255 * (np.arange(0, 600, step) >= 200)).all()
    with tifffile.TiffFile(result.target) as file:
        directories = [page.offset for page in file.pages]
        tiles = [page.dataoffsets[0] for page in file.pages if not page.is_mask]
    assert directories + tiles[::-1] == sorted(directories + tiles)
    with rasterio.open(run(source, "flat.tif", pyramid=False).target) as file:
        assert file.overviews(1) == []


def test_a_jpeg2000_map_keeps_its_place_and_its_infrared_band(tmp_path):
    plain = write_map(tmp_path / "a.tif", photo(bands=4, dtype=np.uint16), photometric="rgb")
    rasterio.shutil.copy(plain, source := tmp_path / "b.jp2", "JP2OpenJPEG")
    target = run(source, "c.tif").target
    np.testing.assert_allclose(corners(target), corners(source), atol=1e-6, rtol=0)
    with rasterio.open(target) as file:
        assert (file.crs, file.colorinterp[3].name) == ("EPSG:32633", "undefined")


def test_class_codes_are_repeated(tmp_path):
    codes = np.array([[10, 40, 80]] * 2, np.uint8)
    with rasterio.open(
        source := write_map(tmp_path / "a.tif", codes, photometric="palette"), "r+"
    ) as file:
        file.write_colormap(1, {10: (255, 0, 0), 40: (0, 255, 0), 80: (0, 0, 255)})
    result = run(source)
    assert "class codes" in result.warnings[0]
    with rasterio.open(result.target) as file:
        assert file.read(1).tolist() == [[10, 10, 40, 40, 80, 80]] * 4
        assert file.colormap(1)[40] == (0, 255, 0, 255)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.pgw", b"10\n0\n0\n-10\n500005\n3999995\n"),
        ("a.PGW", b"\xef\xbb\xbf 10,0\r\n0,0\r\n0,0\r\n-10,0\r\n\r\n500005,0\r\n3,999995E+006"),
        ("a.pngw", "10.\t\n0\n0\n-10\n500005\n3999995\n".encode("utf-16")),
        ("a.wld", b"10 0 0 -10 500005 3999995"),
    ],
)
def test_world_files_as_people_save_them(tmp_path, name, content):
    write_image(source := tmp_path / "a.png", photo())
    (tmp_path / name).write_bytes(content)
    (tmp_path / "a.prj").write_text("PROJCS[]")
    run(source, "b.jpg")
    assert np.loadtxt(tmp_path / "b.jgw").tolist() == [5, 0, 0, -5, 500_002.5, 3_999_997.5]
    assert (tmp_path / "b.prj").read_text() == "PROJCS[]"


def test_a_broken_world_file_is_named_and_a_shared_one_is_never_replaced(tmp_path):
    write_image(source := tmp_path / "a.jpg", photo())
    (tmp_path / "a.jgw").write_text("10\n0\n")
    with pytest.raises(ImageError, match=r"a\.jgw"):
        run(source)
    with pytest.raises(UsageError, match="world file"):
        run(source, "a.jpeg", overwrite=True)


def test_gdals_auxiliary_file_is_carried_over(tmp_path):
    rasterio.shutil.copy(
        write_map(tmp_path / "a.tif", photo(), transform=ROTATED), source := tmp_path / "a.png"
    )
    target = run(source, scale=1.5).target
    np.testing.assert_allclose(corners(target), corners(source), atol=1e-6, rtol=0)
    with rasterio.open(target) as file:
        assert file.crs == "EPSG:32633"


@pytest.mark.parametrize(
    ("dtype", "bands", "source_name", "name"),
    [
        ("f4", 1, "a.tif", "b.tif"),
        ("i2", 5, "a.tif", "b.tif"),
        ("u1", 3, "a.tif", "b.jpg"),
        ("u1", 3, "c.jpg", "b.tif"),
        ("u1", 3, "c.png", "b.png"),
    ],
)
def test_a_mask_is_found_again_and_what_it_hides_does_not_bleed(
    tmp_path, dtype, bands, source_name, name
):
    valid = np.broadcast_to(np.arange(53) >= 16, (37, 53))
    plain = write_map(tmp_path / "a.tif", np.dstack([valid * 100] * bands).astype(dtype))
    with rasterio.open(plain, "r+") as file:
        file.write_mask(valid.copy())
    if source_name != "a.tif":  # GDAL appends the mask to a JPEG, and puts it beside a PNG.
        rasterio.shutil.copy(plain, tmp_path / source_name)
    result = run(tmp_path / source_name, name)
    with rasterio.open(result.target) as file:
        assert (file.dataset_mask() == 255 * (np.arange(106) >= 32)).all()
        np.testing.assert_allclose(file.read(1)[:, 32:], 100, atol=1)
    assert result.warnings == ()


@pytest.mark.parametrize("name", ["b.tif", "b.png"])
@pytest.mark.parametrize(("bits", "source_name"), [(4, "a.tif"), (11, "a.tif"), (2, "c.png")])
def test_a_measurement_of_few_bits_keeps_its_values_and_holes(tmp_path, bits, source_name, name):
    hole = 2**bits - 1
    values = np.zeros((20, 20), "u1" if bits < 8 else "u2")
    values[:, 10:], values[:4, :4] = hole - 1, hole
    plain = write_map(tmp_path / "a.tif", values, nbits=bits, nodata=hole)
    if source_name != "a.tif":
        rasterio.shutil.copy(plain, tmp_path / source_name)
    with rasterio.open(run(tmp_path / source_name, name).target) as file:
        written = file.read(1, masked=True)
    assert (written.mask.sum(), written.max(), written[-1, -1]) == (64, hole - 1, hole - 1)


@pytest.mark.parametrize("profile", [{}, {"rpctxt": "yes"}])
@pytest.mark.parametrize("name", ["b.tif", "b.jpg"])
def test_what_gdal_keeps_beside_a_file_follows_it(tmp_path, name, profile):
    points = [GroundControlPoint(row, row + 3, row, 7) for row in (0, 5, 30)]
    one, east, north = np.eye(20)[:3].tolist()
    model = RPC(0, 1, 50, 1, one, north, 18, 18, 10, 1, one, east, 26, 26)
    options = {"transform": None, "gcps": points, "rpcs": model}
    with rasterio.open(plain := write_map(tmp_path / "a.tif", photo(), **options), "r+") as file:
        file.scales, file.units = [0.5] * 3, ["<m&>"] * 3
    rasterio.shutil.copy(plain, beside := tmp_path / "c.tif", profile="baseline", **profile)
    for source in (plain, beside):
        with rasterio.open(run(source, source.stem + name).target) as file:
            point, system = file.gcps[0][1], file.gcps[1]
            assert (point.row, point.col, point.x, system) == (10, 16, 5, "EPSG:32633")
            assert (file.scales[2], file.rpcs.line_off, file.rpcs.samp_scale) == (0.5, 36.5, 52)


def test_a_place_that_cannot_follow_is_named(tmp_path):
    plain = write_map(tmp_path / "a.tif", photo(), crs="+proj=laea +lat_0=3 +lon_0=4")
    assert run(plain, "b.png").warnings == ("PNG cannot hold its coordinate system",)
    plain = write_map(tmp_path / "c.tif", photo())
    rasterio.shutil.copy(plain, source := tmp_path / "d.jp2", "JP2OpenJPEG", geojp2="no")
    (tmp_path / "d.TAB").touch()
    gml, sidecar = run(source, "e.tif").warnings
    assert ("GMLJP2" in gml, sidecar) == (True, "not carried over: its .tab sidecar")


def test_strip_leaves_a_maps_place_and_scales_but_no_names(tmp_path):
    with rasterio.open(
        plain := write_map(tmp_path / "a.tif", photo(), {"BY": "secret"}), "r+"
    ) as file:
        file.scales, file.descriptions = [0.5] * 3, ["secret"] * 3
    rasterio.shutil.copy(plain, beside := tmp_path / "c.png")
    for source in (plain, beside):
        with rasterio.open(run(source, strip=True).target) as file:
            assert (file.scales[0], file.crs) == (0.5, "EPSG:32633")
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.glob("out-*"))
