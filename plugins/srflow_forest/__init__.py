"""Super-resolution forests (Schulter, Leistner and Bischof, 2015)."""

import srflow
from srflow_forest.method import Forest, first_trees

__all__ = ["Forest", "first_trees", "srflow_methods"]


@srflow.hookimpl
def srflow_methods() -> list[srflow.Method]:
    """Offer ``forest``."""
    return [Forest()]
