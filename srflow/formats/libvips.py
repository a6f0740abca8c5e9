"""Start libvips without its plug-in modules, unless the program has started it already.

Where a system has libvips's headers, pip links pyvips to that libvips in place of the bundled one.
Its modules, which srflow does not use, make the system's codecs global. Those would then stand in
for the newer ones in the wheels of Pillow and imagecodecs, and give other pixels or crash.
"""

import os

_HOME = "VIPSHOME"

_old_home = os.environ.get(_HOME)
os.environ[_HOME] = os.devnull
try:
    import pyvips
finally:
    del os.environ[_HOME]
    os.environ.update({_HOME: _old_home} if _old_home else {})

__all__ = ["pyvips"]
