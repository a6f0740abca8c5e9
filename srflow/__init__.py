"""A faithful image upscaler that is fast on any CPU and streams images of any size."""

import lazy_loader

# The stub file lists the public names. They load on first use, which keeps `--help` instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
