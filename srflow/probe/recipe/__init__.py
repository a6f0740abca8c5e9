"""Rebuild the probe's network: ``python -m srflow.probe.recipe FOLDER``."""
