"""For plugins that bring compiled loops: `kernel`, and the vectors of `srflow.kernels.simd`."""

from srflow.kernels.buffers import aligned_copy
from srflow.kernels.compiler import kernel
from srflow.kernels.simd import (
    LANES,
    accumulate,
    argmax_abs,
    grid,
    line,
    load,
    lookup,
    multiply_add,
    prefetch,
    scaled,
    splat,
    steps,
    store,
    sums,
    zeros,
)

__all__ = [
    "LANES",
    "accumulate",
    "aligned_copy",
    "argmax_abs",
    "grid",
    "kernel",
    "line",
    "load",
    "lookup",
    "multiply_add",
    "prefetch",
    "scaled",
    "splat",
    "steps",
    "store",
    "sums",
    "zeros",
]
