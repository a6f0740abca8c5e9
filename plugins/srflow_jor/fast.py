"""The method ``jor``."""

import srflow
import srflow_models
from srflow_jor.hashing import AxisTrees


class FastJor(srflow.Method):
    """Jointly optimised regressors, chosen by a hash. The fastest, at SRCNN's quality."""

    name = "jor"
    models = srflow_models.FOLDER

    def load(self, layer: srflow.Layer) -> AxisTrees:
        """Return the layer's hash."""
        return AxisTrees.of(layer)
