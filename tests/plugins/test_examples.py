"""The example plugins, installed for real and used through the command line."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import skimage.data
from onnx import TensorProto, helper, numpy_helper
from scipy.ndimage import correlate

from engine import reference
from srflow.formats import read_image, write_image

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    packages = EXAMPLES / "srflow-orientation", EXAMPLES / "srflow-onnx"
    offline = "--no-index", "--no-deps", "--no-build-isolation"
    install = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder]
    subprocess.run([*install, *packages], check=True)
    return folder


@pytest.fixture
def python(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment = os.environ | {"PYTHONPATH": str(site), "XDG_STATE_HOME": str(tmp_path / "state")}

    def run(*arguments):
        command = [sys.executable, *arguments]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_orientation_works_with_every_command(python, face):
    def srflow(line):
        return python("-m", "srflow", *line.split())

    write_image("sharp/coffee.png", skimage.data.coffee())
    write_image("in/face.png", face)
    assert "orientation" in srflow("methods")
    srflow("train sharp -m orientation -o o.srm --set patches=2e6")
    table = srflow("eval in -m bicubic --model o.srm").splitlines()
    bicubic, trained = (float(line.split()[3]) for line in table[1:])
    assert trained > bicubic + 1
    srflow("upscale in/face.png -o face.png --model o.srm")
    srflow("watch in --once --model o.srm")
    np.testing.assert_array_equal(read_image("in-upscaled/face.png")[1], read_image("face.png")[1])
    check = "srflow.testing.check_method('orientation', model=srflow.load_model('o.srm'))"
    python("-c", f"import srflow; {check}")


@pytest.mark.parametrize("enlarges", [True, False], ids=["like FSRCNN", "like SRCNN"])
def test_an_onnx_network_runs_inside_the_stream(python, face, rng, enlarges):
    kernels = rng.random((4 if enlarges else 1, 1, 5, 5), np.float32) / 14
    nodes = [helper.make_node("Conv", ["x", "kernels"], ["y"], pads=[2 * enlarges] * 4)]
    if enlarges:
        nodes.append(helper.make_node("DepthToSpace", ["y"], ["z"], blocksize=2))
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1, None, None])]
        for name in ("x", nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "net", *ends, [numpy_helper.from_array(kernels, "kernels")])
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), "net.onnx")
    write_image("in/face.png", grey := face[..., 1])

    python("-m", "srflow_onnx", "net.onnx", "net.srm", "--scale", "2")
    python("-m", "srflow", "watch", "in", "--once", "--model", "net.srm", "--tile", "40")
    if enlarges:
        phases = np.dstack([correlate(grey * 1.0, kernel[0]) for kernel in kernels])
        expected = phases.reshape(96, 120, 2, 2).swapaxes(1, 2).reshape(192, 240)
    else:
        expected = correlate(reference.resize(grey, 2), kernels[0, 0])
    output = read_image("in-upscaled/face.png")[1][..., 0]
    np.testing.assert_allclose(output, expected.clip(0, 255), atol=0.51)
