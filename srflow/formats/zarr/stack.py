"""The arrangement of an OME-Zarr's planes."""

from srflow.formats.stack import Place, Stack

__all__ = ["Place", "Stack"]
