"""Memory for tiles. A fresh array costs more in page faults than most stages do in arithmetic."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_CACHE_LINE = 64


class _Buffer:
    def __init__(self, size: int) -> None:
        self.size = size
        # The second line lets a kernel use a whole register at the array's last element.
        self.memory = np.empty(size + 2 * _CACHE_LINE, np.uint8)
        self.offset = -self.memory.ctypes.data % _CACHE_LINE

    def view(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return np.ndarray(shape, dtype, self.memory, self.offset)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an uninitialised array that starts on a cache line."""
    return _Buffer(math.prod(shape) * np.dtype(dtype).itemsize).view(shape, dtype)


def aligned_copy(array: NDArray[Any], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return a C-contiguous copy that starts on a cache line."""
    copy = aligned_empty(array.shape, dtype)
    copy[...] = array
    return copy


class Workspace:
    """Buffers that one thread uses again and again."""

    def __init__(self) -> None:
        self._free: list[_Buffer] = []
        self._taken: list[_Buffer] = []

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return an uninitialised array, in the smallest free buffer that holds it."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        for place, buffer in enumerate(self._free):
            if buffer.size >= size:
                del self._free[place]
                break
        else:
            del self._free[-1:]  # Outgrown, so the number of buffers stays bounded.
            buffer = _Buffer(size + size // 8)
        self._taken.append(buffer)
        return buffer.view(shape, dtype)

    def release(self, *, keep: Iterable[NDArray[Any]] = ()) -> None:
        """Take back every buffer except those that the arrays in `keep` are views of."""
        alive = {id(_owner(array)) for array in keep}
        self._free += [buffer for buffer in self._taken if id(buffer.memory) not in alive]
        self._taken = [buffer for buffer in self._taken if id(buffer.memory) in alive]
        self._free.sort(key=lambda buffer: buffer.size)


def _owner(view: Any) -> Any:
    while (base := getattr(view, "base", None)) is not None:
        view = base
    return view
