"""The shipped models. ``python -m srflow_models`` rebuilds them."""

from pathlib import Path

FOLDER = Path(__file__).parent
