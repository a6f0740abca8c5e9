"""The model file: what is stored comes back, and nothing else reaches a kernel."""

import dataclasses
import zlib
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import srflow
import srflow_models
from srflow.engine.planes import resize
from srflow.methods import srm
from srflow.scoring.metrics import psnr
from srflow.testing import sample_image

VERSION_1 = Path(__file__).with_name("format-v1.srm")
VERSION_2 = Path(__file__).with_name("format-v2.srm")
VERSION_2_RESTORER = Path(__file__).with_name("format-v2-restorer.srm")


def altered(change):
    """Return a file with a right checksum and a wrong body."""
    unpacker = msgpack.Unpacker()
    unpacker.feed(VERSION_1.read_bytes())
    magic, version, _, body = unpacker
    change(body, body["layers"]["clean"][0])
    packed = msgpack.packb(body)
    return b"".join([*map(msgpack.packb, (magic, version, zlib.crc32(packed))), packed])


def array(values):
    return {"dtype": values.dtype.str, "shape": values.shape, "data": values.tobytes()}


def test_format_1_opens_whole():
    model = srflow.load_model(VERSION_1)
    assert (model.method, model.scale, len(model.layers["clean"])) == ("cascade", 2, 2)
    assert model.training["settings"]["regressors"] == 8
    truth = sample_image(99).astype(float)
    assert psnr(truth, srflow.upscale(resize(truth, 0.5), model=model)) == pytest.approx(
        39.64, abs=0.02
    )


def test_format_1_gives_the_pictures_that_it_gave(face):
    with np.load(Path(__file__).with_name("format-v1-output.npz")) as frozen:
        result = srflow.upscale(face[:32, :32], model=VERSION_1)
        assert psnr(frozen["output"], result) > 70


def test_format_1_saved_again_changes_no_pixel(tmp_path, face):
    srflow.load_model(VERSION_1).save(copy := tmp_path / "copy.srm")
    np.testing.assert_array_equal(*(srflow.upscale(face, model=each) for each in (copy, VERSION_1)))


def test_format_2_opens_whole():
    model, restorer = srflow.load_model(VERSION_2), srflow.load_model(VERSION_2_RESTORER)
    linear, layer = model.layers["clean"]
    assert (linear.regressors, layer.threshold, layer.integers) == (None, 0.025, True)
    assert (model.restorer, model.colours[0]) == ("jor", (0.299, 0.587, 0.114))
    assert [list(each.bank.filters) for each in restorer.layers["noise"]] == [
        ["restored"],
        ["restored", "noisy"],
    ]
    truth = sample_image(99).astype(float)
    result = srflow.upscale(resize(truth, 0.5), model=model, source="clean")
    assert psnr(truth, result) == pytest.approx(37.20, abs=0.05)


@pytest.mark.parametrize("path", [VERSION_2, VERSION_2_RESTORER], ids=["model", "restorer"])
def test_saving_what_was_loaded_changes_no_byte(tmp_path, path):
    srflow.load_model(path).save(tmp_path / "copy.srm")
    assert (tmp_path / "copy.srm").read_bytes() == path.read_bytes()
    assert [path.name for path in tmp_path.iterdir()] == ["copy.srm"]


def test_a_restorer_is_no_model_to_enlarge_with(face):
    with pytest.raises(srflow.ModelError, match="restorer"):
        srflow.upscale(face, model=VERSION_2_RESTORER)


@given(st.data())
def test_any_flipped_bit_or_cut_is_refused(data):
    content = bytearray(VERSION_1.read_bytes())
    place = data.draw(st.integers(0, 24) | st.integers(0, len(content) - 1))
    with pytest.raises(srflow.ModelError):
        srm.decode(bytes(content[:place]))
    content[place] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(srflow.ModelError):
        srm.decode(bytes(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an srflow model"),
        (b"\x89PNG\r\n" * 9, "not an srflow model"),
        (msgpack.packb("srflow model") + b"\x03", "newer format 3; upgrade srflow"),
        (altered(lambda body, _: body.update(scale=3)), "too small for x3"),
        (altered(lambda body, _: body.update(scale=99)), "2, 3 or 4"),
        (altered(lambda body, _: body.update(layers={})), "at least one layer"),
        (altered(lambda body, _: body.update(method="lost")), "'lost'; install its plugin"),
        (altered(lambda body, _: body["layers"]["clean"].pop(0)), "does not fit the estimate"),
        (altered(lambda body, _: body.update(restorer="lost")), "'lost'; install its plugin"),
        (altered(lambda body, _: body.update(restorer="anr")), "'anr' has no restorer"),
        (altered(lambda body, _: body.update(scale=1)), "does not fit the scale 1"),
        (altered(lambda body, _: body.update(colours=[[1, 1, 1]] * 3)), "invertible"),
        (altered(lambda _, layer: layer.update(threshold=-1)), "threshold"),
        (altered(lambda _, layer: layer.pop("steps")), "damaged"),
        (altered(lambda _, layer: layer.update(steps=array(np.ones((1, 1))))), "for each row"),
        (altered(lambda _, layer: layer["luma"].update(dtype="|O")), "damaged"),
        (altered(lambda _, layer: layer.update(luma=array(np.ones((4, 4, 16))))), "odd size"),
        (altered(lambda _, layer: layer.update(luma=array(np.ones((7, 7, 3))))), "only 3 features"),
        (
            altered(lambda _, layer: layer.update(luma=array(np.ones((7, 7, 16)) * np.inf))),
            "damaged",
        ),
        (altered(lambda _, layer: layer["arrays"].pop("axes")), "'axes' is missing"),
        (
            altered(lambda _, layer: layer["arrays"].update(votes=array(np.arange(64) % 8))),
            "incomplete",
        ),
        (altered(lambda _, layer: layer["arrays"].update(votes=array(np.arange(1, 9)))), "votes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model_gives_one_line(tmp_path, face, content, message):
    (path := tmp_path / "bad.srm").write_bytes(content)
    with pytest.raises(srflow.ModelError, match=message) as error:
        srflow.upscale(face, model=path)
    assert "\n" not in str(error.value)


def test_a_replaced_model_is_read_again(tmp_path, face):
    model, path = srflow.load_model(VERSION_1), tmp_path / "model.srm"
    model.save(path)
    before = srflow.upscale(face, model=path)
    dataclasses.replace(model, layers={"clean": model.layers["clean"][:1]}).save(path)
    assert not np.array_equal(srflow.upscale(face, model=path), before)


def test_a_model_names_the_sources_that_it_has(face):
    with pytest.raises(srflow.UsageError, match="only for clean"):
        srflow.upscale(face, model=VERSION_1, source="soft")


def test_the_shipped_models_record_their_training_and_fit_their_budget():
    paths = list(srflow_models.FOLDER.glob("*.srm"))
    assert sum(path.stat().st_size for path in paths) < 80e6
    assert all(srflow.load_model(path).training["data"] for path in paths)
    assert len(paths) >= 15
