"""The one way in which srflow calls numba."""

import contextlib
import functools
import hashlib
import logging
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import serialize
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

logger = logging.getLogger(__name__)

# numba notices a change to a kernel's own file only, but kernels inline those of this folder.
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
_RUNTIME_SYMBOLS = b"NRT_"


def kernel(function: Function) -> Function:
    """Compile a function with numba, to run without the GIL, and keep the result on disk.

    Arithmetic stays in the order written, so a pixel does not depend on where in a tile it lies.

    Parameters
    ----------
    function : callable
        Written in numba's subset of Python. It may use `srflow.simd`.

    Returns
    -------
    callable
    """
    return _compile(function)


def lean_kernel(function: Function) -> Function:
    """Like `kernel`, for a function that makes no array and so need not count references.

    Counting takes an atomic operation for each array in each call: too much for a single row.
    """
    return _compile(function, _nrt=False)


def has_compiled() -> bool:
    """Tell whether this process has added to the kernels on disk."""
    return _Cache.has_grown


def _compile(function: Function, **options: bool) -> Function:
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(error_model="numpy", **options)(function)
    compiled._cache = _Cache(function)  # numba has no public way to give it another cache.
    return cast(Function, compiled)


class _Cache(NullCache):  # type: ignore[misc]
    """Keeps each compilation in a file that is named after all that it depends on.

    numba's own cache numbers its files and lists them in an index. After a full disk, or two
    processes that compile at once, that index can lead to the code for other types.
    """

    has_grown = False

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if self._codec is None:
            _announce_compiling("every time, until NUMBA_CACHE_DIR names a writable folder")
            return None
        try:
            stored = self._path(sig, target_context.codegen()).read_bytes()
            payload = pickle.loads(stored)
        except Exception:  # It is missing or damaged, which only costs a compilation.
            _announce_compiling()
            return None
        # numba itself would import all of its compiler, for 0.4 s. Even its runtime takes 20 ms.
        if _RUNTIME_SYMBOLS in stored:
            rtsys.initialize(target_context)
        return self._codec.rebuild(target_context, payload)

    def save_overload(self, sig: Any, data: Any) -> None:
        from srflow.common.atomic import replacing

        if self._codec is None or not self._codec.check_cachable(data):
            return
        path = self._path(sig, data.codegen)
        with contextlib.suppress(OSError):
            for other in path.parent.glob(f"{self._codec.filename_base}.*"):
                if self._edition not in other.name:
                    other.unlink(missing_ok=True)
            with replacing(path) as temporary:
                temporary.write_bytes(serialize.dumps(self._payload(data)))
            _Cache.has_grown = True

    def _payload(self, data: Any) -> tuple[Any, ...]:
        """Leave out the empty environments of callees, since loading each imports its module."""
        *parts, environments = self._codec.reduce(data)
        return *parts, tuple(each for each in environments if each.consts)

    @functools.cached_property
    def _codec(self) -> Any:
        """None if neither the package nor the user's cache folder is writable."""
        with contextlib.suppress(RuntimeError):
            return CompileResultCacheImpl(self._function)
        return None

    @functools.cached_property
    def _edition(self) -> str:
        return _hash(numba.__version__, self._codec.locator.get_source_stamp(), _CHECKSUM)

    def _path(self, sig: Any, codegen: Any) -> Path:
        cells = [cell.cell_contents for cell in self._function.__closure__ or ()]
        code = self._function.__code__.co_code, serialize.dumps(cells)
        variant = _hash(str(sig), codegen.magic_tuple(), code)
        name = f"{self._codec.filename_base}.{self._edition}.{variant}.nbc"
        return Path(self._codec.locator.get_cache_path(), name)


def _hash(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


@functools.cache
def _announce_compiling(when: str = "the first time only") -> None:
    logger.info("Compiling for this processor. It takes some seconds, %s.", when)
