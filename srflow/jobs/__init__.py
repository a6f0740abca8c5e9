"""The one job runner behind batches, the daemon and clusters: from a file to its upscaled file."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
