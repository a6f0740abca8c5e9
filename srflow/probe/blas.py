"""Small matrix products. Threads of BLAS, once woken, would spin on the cores that tiles need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: BLAS computes a product of up to this many multiplications on the caller's thread.
_SERIAL_PRODUCT = 1 << 18


def serial_product(left: NDArray[Any], right: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return ``left @ right`` in float32, in pieces too small to wake the threads of BLAS."""
    product = np.empty((len(left), right.shape[1]), np.float32)
    rows = _SERIAL_PRODUCT // right.size
    for top in range(0, len(left), rows):
        np.matmul(left[top : top + rows], right, out=product[top : top + rows])
    return product
