"""Image files in and out, a strip of rows at a time. `table` lists the formats."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
