import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from hypothesis import settings
from threadpoolctl import threadpool_limits

from srflow.kernels import buffers
from srflow.methods import registry

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")
# As `srflow.train` does. Beside a second worker, BLAS's threads make a fit far slower.
threadpool_limits(1)


@pytest.fixture(autouse=True, scope="session")
def poisoned_memory():
    """Fill each new field and its margins with NaN, so that a kernel that reads them shows it."""
    view = buffers._Buffer.view

    def poisoned_view(buffer, shape, dtype):
        array = view(buffer, shape, dtype)
        if array.nbytes < 1 << 20:  # Small pictures show it as well, in far less time.
            buffer._memory[: array.nbytes + 2 * buffers.CACHE_LINE] = 255
        return array

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buffers._Buffer, "view", poisoned_view)
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def face():
    """A 96 x 120 RGB photograph."""
    return skimage.data.astronaut()[60:156, 160:280]


@pytest.fixture
def own_registry(monkeypatch):
    """Let a test register plugins without leaving them to the next."""
    monkeypatch.setattr(registry, "_registry", registry._Registry())


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    """A PYTHONPATH on which the plugin in faults.py is installed."""
    folder = tmp_path_factory.mktemp("plugin")
    shutil.copy(Path(__file__).with_name("faults.py"), folder)
    (record := folder / "faults-1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: faults\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[srflow]\nfaults = faults\n")
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
