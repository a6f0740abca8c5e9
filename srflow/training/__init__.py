"""What every method's training can build on.

A method's ``train`` gets a `TrainingSet`. The usual way from there is `gradient_bank`, then
`TrainingSet.patches`, a selector of one's own, `fit_regressors`, and `joint_fit`.
"""

from srflow.training.dataset import Crops, Patches, TrainingSet
from srflow.training.pca import gradient_bank
from srflow.training.ridge import Moments, fit_regressors

__all__ = ["Crops", "Moments", "Patches", "TrainingSet", "fit_regressors", "gradient_bank"]
