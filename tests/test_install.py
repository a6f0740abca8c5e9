"""The built wheel, run away from the checkout, and the cache of compiled kernels."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
from hatchling.builders.wheel import WheelBuilder

import srflow
from srflow.formats import read_image, write_image

ROOT = Path(__file__).parents[1]


def python(*arguments, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_the_wheel_does_the_main_job_with_nowhere_to_cache(tmp_path, monkeypatch, face):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    assert (site / "srflow/py.typed").exists()
    assert len(list(site.rglob("*.srm"))) == len(list(ROOT.glob("models/*/*.srm")))
    # A file in a folder's place stops root too, which permissions would not.
    for folder in {path.parent for path in site.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (blocked := tmp_path / "blocked").touch()

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    write_image("incoming/face.png", face)
    places = {"PYTHONPATH": site, "XDG_CACHE_HOME": blocked, "XDG_STATE_HOME": tmp_path / "state"}
    assert str(site) in python("-c", "import srflow_models as m; print(m.FOLDER)", **places)
    log = python("-m", "srflow", "watch", "./incoming", "--method", "jor", "--once", **places)
    assert log.count("Compiling") == 1
    np.testing.assert_array_equal(read_image("incoming-upscaled/face.png")[1], srflow.upscale(face))


def test_only_the_first_run_compiles_and_a_damaged_cache_heals(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import logging, srflow.simd\n"
        "logging.basicConfig(level='INFO')\n"
        "@srflow.simd.kernel\n"
        "def double(x): return 2 * x\n"
        "print(double(21))\n"
    )

    def compiles():
        output = python(script, NUMBA_CACHE_DIR=tmp_path / "cache")
        assert output.startswith("42")
        return "Compiling" in output

    assert [compiles(), compiles()] == [True, False]
    for path in (tmp_path / "cache").rglob("*.nb?"):
        path.write_bytes(b"")
    assert [compiles(), compiles()] == [True, False]
