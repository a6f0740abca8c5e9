"""The one way in which srflow calls numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from srflow.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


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


def inlined_kernel(function: Function) -> Function:
    """Like `lean_kernel`, for a part of an inner loop, whose vectors must stay in registers."""
    return _compile(function, _nrt=False, forceinline=True)


def has_compiled() -> bool:
    """Tell whether this process has added to the kernels on disk."""
    return KernelCache.has_grown


def _compile(function: Function, **options: bool) -> Function:
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(error_model="numpy", **options)(function)
    compiled._cache = KernelCache(function)  # numba has no public way to give it another cache.
    return cast(Function, compiled)
