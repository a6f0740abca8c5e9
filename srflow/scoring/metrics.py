"""PSNR and SSIM, as the super-resolution papers compute them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SSIM_SIGMA = 1.5
_SSIM_RADIUS = 5

#: An identical pair scores this in place of infinity, which would swamp a mean over images.
PERFECT_PSNR = 100.0


def psnr(truth: NDArray[Any], estimate: NDArray[Any], peak: float = 255) -> float:
    """Return the peak signal-to-noise ratio in dB of two arrays of one shape."""
    error = np.mean(np.square(np.subtract(truth, estimate, dtype=np.float64) / peak))
    return float(-10 * np.log10(max(error, 10 ** (-PERFECT_PSNR / 10))))


def ssim(truth: NDArray[Any], estimate: NDArray[Any], peak: float = 255) -> float:
    """Return the structural similarity of two ``(rows, columns)`` arrays, of 11 x 11 or more.

    This is the mean index of Wang et al. (2004), over Gaussian windows of sigma 1.5.
    """
    from scipy.ndimage import gaussian_filter

    def mean(plane: NDArray[np.float64]) -> NDArray[np.float64]:
        inner = slice(_SSIM_RADIUS, -_SSIM_RADIUS)
        return gaussian_filter(plane, _SSIM_SIGMA, radius=_SSIM_RADIUS)[inner, inner]

    x, y = np.asarray(truth, np.float64) / peak, np.asarray(estimate, np.float64) / peak
    mean_x, mean_y = mean(x), mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = mean(x * y) - product, mean(x * x + y * y) - squares
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * covariance + 0.03**2) / (variances + 0.03**2)
    return float(np.mean(luminance * structure))
