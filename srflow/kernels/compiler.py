"""The one way in which srflow calls numba."""

import contextlib
import functools
import logging
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

logger = logging.getLogger(__name__)

# numba notices a change to a kernel's own file only, but kernels inline those of this folder.
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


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


def _compile(function: Function, **options: bool) -> Function:
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(error_model="numpy", **options)(function)
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:
        compiled._cache = _NoCache()
    return cast(Function, compiled)


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's cache, except that a damaged entry or a full disk only costs a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba's own version first imports all that a compilation could need, for 0.4 s.
            rtsys.initialize(target_context)
            compiled = self._load_overload(sig, target_context)
        except (EOFError, OSError, pickle.UnpicklingError):
            compiled = None
            with contextlib.suppress(OSError):
                self.flush()
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _CHECKSUM


class _NoCache(NullCache):  # type: ignore[misc]
    """Stands in where neither the package nor the user's cache folder is writable."""

    def load_overload(self, sig: Any, target_context: Any) -> None:
        _announce_compiling("every time, until NUMBA_CACHE_DIR names a writable folder")


@functools.cache
def _announce_compiling(when: str = "the first time only") -> None:
    logger.info("Compiling for this processor. It takes a few seconds, %s.", when)
