"""The methods that learn nothing: what most programs do, and what labels need."""

from srflow.methods.method import Method
from srflow.stages.resample import CUBIC, LANCZOS, Filter


class Interpolation(Method):
    """A method that is one resampling `kernel`, or that copies pixels if it has none."""

    needs_model = False
    kernel: Filter | None


class BicubicMethod(Interpolation):
    """Plain bicubic interpolation, exactly as in MATLAB. The baseline of every table."""

    name = "bicubic"
    kernel = CUBIC


class LanczosMethod(Interpolation):
    """Lanczos interpolation with three lobes, the best that most programs offer."""

    name = "lanczos"
    kernel = LANCZOS


class NearestMethod(Interpolation):
    """Repeats pixels and makes no new values, for labels, masks and pixel art."""

    name = "nearest"
    kernel = None


INTERPOLATIONS = BicubicMethod(), LanczosMethod(), NearestMethod()
