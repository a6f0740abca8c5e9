"""A method's settings: its defaults, then a preset, then the user's own."""

import inspect
import math
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from srflow.errors import UsageError
from srflow.methods.method import Method

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def resolve_settings(
    method: Method, preset: str | None, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return all the keyword arguments for ``method.train``. Text is read as the default's type."""
    if preset is not None and preset not in method.presets:
        known = ", ".join(method.presets) or "none"
        raise UsageError(f"{method.name} has no preset {preset!r}; it has {known}")
    defaults = method.settings
    settings = defaults | dict(method.presets[preset] if preset else {})
    for name, value in given.items():
        if name not in defaults:
            known = ", ".join(defaults) or "none"
            raise UsageError(f"{method.name} has no setting {name!r}; it has {known}")
        settings[name] = _convert(name, value, type(defaults[name]))
        annotation = inspect.signature(method.train).parameters[name].annotation
        if get_origin(annotation) is Literal and settings[name] not in get_args(annotation):
            raise UsageError(f"{name} must be one of {get_args(annotation)}, not {value!r}")
    return settings


def _convert(name: str, value: Any, kind: type) -> Any:
    if kind is bool:
        if (truth := _TRUTH.get(str(value).lower())) is None:
            raise UsageError(f"{name} must be true or false, not {value!r}")
        return truth
    if kind not in (int, float):
        return value
    try:
        number = float(value)  # So that 5e6 is a whole number too.
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < math.inf or kind(number) != number:
        wanted = "a whole number" if kind is int else "a number"
        raise UsageError(f"{name} must be {wanted} of at least 0, not {value!r}")
    return kind(number)


def require_positive(*, most: float = math.inf, **settings: float) -> None:
    """Refuse any of some settings that is 0, or above `most`. Call it before the work starts."""
    for name, value in settings.items():
        if not 0 < value <= most:
            limit = f" and at most {most}" if most < math.inf else ""
            raise UsageError(f"{name} must be above 0{limit}, not {value}")
