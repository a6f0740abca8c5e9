"""No state of the cache makes a kernel run the code for other types."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys, numpy, srflow.simd
@srflow.simd.kernel
def first(values): return values[0] + {}
print(first(numpy.ones(1, sys.argv[1])))
"""

CALLER = """
import sys, srflow.simd
@srflow.simd.kernel
def inner(value): return 3 * value
@srflow.simd.kernel
def outer(value): return inner(value) + 1
print(*(globals()[name](1) for name in sys.argv[1:]))
"""


def test_a_cached_kernel_that_makes_an_array_runs_in_a_new_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT.replace("values[0] + {}", "(values + numpy.arange(3)).sum()"))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for _ in ("compiled", "cached"):
        assert subprocess.check_output([sys.executable, script, "i8"], env=environment) == b"6\n"
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_disk_that_is_full_after_an_upgrade_costs_only_a_compilation(tmp_path):
    import resource

    def run(dtype, room=resource.RLIM_INFINITY):
        return subprocess.run(
            [sys.executable, "-B", script, dtype],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
            stdout=subprocess.PIPE,
            check=True,
        ).stdout

    (script := tmp_path / "script.py").write_text(SCRIPT.format(1))
    assert run("i8") == b"2\n"
    script.write_text(SCRIPT.format(10))
    assert run("f8", room=4000) == run("f8") == b"11.0\n"  # An index would fit, but not the code.
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_a_kernel_from_the_cache_is_linked_into_one_that_is_compiled_later(tmp_path):
    (script := tmp_path / "script.py").write_text(CALLER)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for names, expected in (("inner", b"3"), ("inner outer", b"3 4"), ("outer", b"4")):
        printed = subprocess.check_output([sys.executable, script, *names.split()], env=environment)
        assert printed.strip() == expected
    assert len(list(tmp_path.rglob("*.nbc"))) == 2
