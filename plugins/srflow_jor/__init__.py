"""Jointly Optimized Regressors (Dai, Timofte and Van Gool, 2015)."""

import srflow
from srflow_jor.fast import FastJor


@srflow.hookimpl
def srflow_methods() -> list[srflow.Method]:
    """Offer ``jor``."""
    return [FastJor()]
