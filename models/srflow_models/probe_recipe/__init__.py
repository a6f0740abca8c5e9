"""Rebuild the probe's network: ``python -m srflow_models.probe_recipe FOLDER``."""
