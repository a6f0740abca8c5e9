"""The method ``orientation``: patches hashed by gradient angle and coherence."""

import numpy as np

import srflow

ANGLES, COHERENCES = 24, 6


class ByOrientation:
    """Sorts 5 x 5 windows by their structure tensor."""

    def select(self, features):
        """Return one regressor for each row of features."""
        window = features.reshape(-1, 5, 5)
        across = window[:, 1:4, 2:] - window[:, 1:4, :3]
        down = window[:, 2:, 1:4] - window[:, :3, 1:4]
        gradients = (across + 1j * down).reshape(-1, 9)
        tensor = (gradients**2).sum(axis=1)  # Squaring makes opposite directions agree.
        coherence = abs(tensor) / ((abs(gradients) ** 2).sum(axis=1) + 1e-30)
        angle = np.rint(np.angle(tensor) / (2 * np.pi) * ANGLES).astype(np.int32) % ANGLES
        level = np.minimum(coherence**2 * COHERENCES, COHERENCES - 1).astype(np.int32)
        return (level * ANGLES + angle)[:, None]


class Orientation(srflow.Method):
    """A regressor for each edge direction and strength of direction."""

    name = "orientation"

    def load(self, layer):
        """Return the selector, which has nothing to learn."""
        return ByOrientation()

    def train(self, data, *, patches=10_000_000):
        """Fit a regressor to the patches of each bin, then all of them together."""
        bank = srflow.FilterBank(np.eye(25, dtype=np.float32).reshape(5, 5, 25))
        sample = data.patches(500_000, bank)
        labels = ByOrientation().select(sample.features)
        regressors = srflow.training.fit_regressors(sample, labels, ANGLES * COHERENCES)
        layers = [srflow.Layer(bank, regressors)]
        return srflow.training.joint_fit(self, layers, data, patches=patches)


@srflow.hookimpl
def srflow_methods():
    """Offer the method."""
    return [Orientation()]
