"""The pipeline's equations in plain NumPy."""

from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def resize_rows(plane, zoom):
    """MATLAB's imresize along the first axis."""
    zoom = Fraction(zoom)
    new, shrink = -(-len(plane) * zoom.numerator // zoom.denominator), min(float(zoom), 1)
    centres = (np.arange(new)[:, None] + 0.5) / float(zoom) - 0.5
    sources = centres.astype(int) + np.arange(-40, 41)
    x = np.abs(centres - sources) * shrink
    weights = (1.5 * x**3 - 2.5 * x**2 + 1) * (x <= 1)
    weights += (-0.5 * x**3 + 2.5 * x**2 - 4 * x + 2) * ((x > 1) & (x <= 2))
    mirrored = np.pad(plane, ((80, 80), (0, 0)), "symmetric")[sources + 80]
    return np.einsum("ns,nsc->nc", weights / weights.sum(axis=1, keepdims=True), mirrored)


def resize(plane, zoom):
    return resize_rows(resize_rows(plane, zoom).T, zoom).T


def features(luma, bank, estimate=None):
    """The luma has the bank's radius as its margin, and so has the estimate."""
    size = len(bank.luma)
    windows = sliding_window_view(luma, (size, size), axis=(1, 2))
    differences = windows - windows[..., size // 2, size // 2, None, None]
    result = np.einsum("nyxij,ijd->nyxd", differences, bank.luma)
    if estimate is not None:
        windows = sliding_window_view(estimate, bank.estimate.shape[:2], axis=(1, 2))
        result += np.einsum("nyxcij,ijcd->nyxd", windows, bank.estimate)
    return result


def overlap_add(features, choices, regressors):
    planes, rows, columns, _ = features.shape
    used = features[..., : regressors.shape[1]]
    patches = np.einsum("nyxd,nyxkdo->nyxo", used, regressors[choices]) / choices.shape[3]
    patches = patches.reshape(planes, rows, columns, 3, 3, -1)
    total = np.zeros((planes, rows + 2, columns + 2, patches.shape[-1]))
    for y, x in np.ndindex(3, 3):
        total[:, y : y + rows, x : x + columns] += patches[:, :, :, y, x]
    return total[:, 2:-2, 2:-2] / 9


def activity(luma):
    """The luma has a margin of 2."""
    around = luma[:, :-2, 1:-1] + luma[:, 2:, 1:-1] + luma[:, 1:-1, :-2] + luma[:, 1:-1, 2:]
    squares = (luma[:, 1:-1, 1:-1] - around / 4) ** 2
    return sliding_window_view(squares, (3, 3), axis=(1, 2)).mean(axis=(3, 4))


def descend(features, axes, votes):
    nodes = np.zeros(len(features), int)
    while nodes[0] < len(axes):
        dots = np.einsum("nbd,nd->nb", axes[nodes], features[:, -16:])
        nodes = 8 * nodes + 1 + np.abs(dots).argmax(axis=1)
    return votes[nodes - len(axes)]
