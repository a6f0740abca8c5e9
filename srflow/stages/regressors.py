"""The forms in which regressors are held: in 8 bits, and laid out for the kernels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from srflow.errors import ModelError
from srflow.kernels.buffers import aligned_copy, aligned_empty
from srflow.kernels.integers import BLOCK, as_quads
from srflow.kernels.projection import HALF, PATCH
from srflow.kernels.simd import LANES


@dataclass(frozen=True, eq=False)
class Quantised:
    """Regressors as a file holds them. Every tile fetches them all, so they stay this small.

    Attributes
    ----------
    values : (count, d, 9 * channels) int8
    scales : (count, d) float32
        Multiplies each row of `values`.
    """

    values: NDArray[np.int8]
    scales: NDArray[np.float32]

    def __post_init__(self) -> None:
        if self.values.dtype != np.int8 or self.scales.shape != self.values.shape[:2]:
            raise ModelError("the regressors must be int8, with a step for each row")

    @classmethod
    def of(cls, regressors: NDArray[np.float32]) -> Self:
        """Round ``(count, d, 9 * channels)`` regressors."""
        if not np.isfinite(regressors).all():
            raise ModelError("the regressors are not finite")
        # A 16-bit mantissa makes scale times value exact, so quantising twice changes nothing.
        mantissas, exponents = np.frexp(np.abs(regressors).max(axis=-1).astype(np.float64) / 127)
        steps = np.ldexp(np.rint(mantissas * 2**16), exponents - 16).astype(np.float32)
        whole = np.rint(regressors / np.where(steps, steps, 1)[..., None])
        return cls(whole.astype(np.int8), steps)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `values`."""
        return self.values.shape

    def floats(self) -> NDArray[np.float32]:
        """Return the regressors themselves, read-only since they are a copy."""
        floats: NDArray[np.float32] = self.values * self.scales[..., None]
        floats.flags.writeable = False
        return floats


def in_registers(regressors: NDArray[Any], zero: int = 0) -> NDArray[Any]:
    """Lay ``(count, d, 9 * channels)`` out as ``(count, chunks, d, 3, LANES)`` for the kernels."""
    count, depth, _ = regressors.shape
    rows = regressors.reshape(count, depth, PATCH, -1)
    shape = count, -(-rows.shape[3] // LANES), depth, PATCH, LANES
    weights = aligned_empty(shape, regressors.dtype)
    weights[:, -1] = zero
    for chunk in range(weights.shape[1]):
        part = rows[..., chunk * LANES : (chunk + 1) * LANES]
        weights[:, chunk, ..., : part.shape[3]] = part
    return weights


def in_quads(regressors: Quantised) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Return the weights and scales for `project_integers`, with d padded to whole blocks."""
    padding = (0, 0), (0, -regressors.shape[1] % BLOCK)
    values = np.pad(regressors.values, (*padding, (0, 0))) if padding[1][1] else regressors.values
    quads = as_quads(np.stack([values[:, i::4] for i in range(4)], axis=3))[..., 0]
    zero = as_quads(np.zeros(4, np.int8)).item()
    weights, count = in_registers(quads, zero), len(quads)
    last = HALF if 0 < quads.shape[2] // PATCH % LANES <= HALF else LANES
    chunks = weights[:, :-1].reshape(count, -1), weights[:, -1, ..., :last].reshape(count, -1)
    return aligned_copy(np.hstack(chunks), np.int32), np.pad(regressors.scales, padding)


def from_registers(weights: NDArray[np.float32], channels: int) -> NDArray[np.float32]:
    """Undo `in_registers`."""
    count, _, depth = weights.shape[:3]
    rows = weights.transpose(0, 2, 3, 1, 4).reshape(count, depth, PATCH, -1)
    return rows[..., : PATCH * channels].copy().reshape(count, depth, -1)
