"""The protocol behind every format: readers give pages, and writers take pages as strips."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

from numpy.typing import NDArray

from srflow.common.raster import Pixels, Raster
from srflow.errors import ImageError, SrflowError
from srflow.formats.metadata import Metadata
from srflow.formats.options import DEFAULT_QUALITY, FileOptions

CUT_SHORT = "the file is incomplete: it ends in the middle of the picture"

#: Of a larger row of tiles, a reader keeps only this much for the next window.
KEPT_BYTES = 128 << 20

#: Arrays of shape (rows, width, bands) that make up a picture from top to bottom.
Strips = Iterator[NDArray[Any]]


@dataclass(frozen=True)
class Page:
    """One picture in a file: a page, a slice of a stack or a frame.

    Attributes
    ----------
    raster : Raster
        Its size and bands.
    pixels : Pixels
        Slice it by rows and columns, on one thread at a time, while the file is open. Any window
        works. TIFF decodes only the tiles or strips under it; JPEG and PNG start again from the
        top when a window lies above the last one.
    metadata : Metadata
        Everything else that the file says about it.
    held_pixels : int
        How many pixels its decoder must hold at once, or 0 if it streams.
    tile : (int, int), optional
        The height and width of its tiles, if each is decoded by itself.
    """

    raster: Raster
    pixels: Pixels
    metadata: Metadata = field(default_factory=Metadata)
    held_pixels: int = 0
    tile: tuple[int, int] | None = None

    @classmethod
    def decoded_whole(
        cls, raster: Raster, decode: Callable[[], NDArray[Any]], metadata: Metadata | None = None
    ) -> Self:
        """Describe a picture whose decoder gives all of it or nothing."""
        held = raster.height * raster.width
        return cls(raster, DecodedOnDemand(decode), metadata or Metadata(), held)


@dataclass(frozen=True)
class OutputPage:
    """A picture to write. Its strips have any heights, and are computed as they are taken."""

    raster: Raster
    strips: Strips
    metadata: Metadata = field(default_factory=Metadata)


@dataclass(frozen=True)
class Encoding:
    """What a writer is told besides the pages.

    Attributes
    ----------
    options : FileOptions
        The user's wishes.
    threads : int
        How many threads may encode.
    warn : callable
        Tells the user of something that the output loses.
    checkpoint : callable
        Raises if the job was cancelled. Only a writer that works long between strips calls it.
    name : str
        The name that the file will have.
    """

    options: FileOptions = field(default_factory=FileOptions)
    threads: int = 1
    warn: Callable[[str], object] = logging.getLogger("srflow").warning
    checkpoint: Callable[[], None] = lambda: None
    name: str = ""

    @property
    def quality(self) -> int:
        """The quality of lossy compression."""
        return self.options.quality or DEFAULT_QUALITY

    def is_lossless(self, page: OutputPage) -> bool:
        """Tell whether a format that has the choice must keep a page's pixels exactly."""
        return not page.metadata.lossy and self.options.quality is None

    def exif(self, page: OutputPage) -> bytes | None:
        """Give the EXIF for a format that has no other place for the resolution."""
        return None if self.options.strip else page.metadata.exif_with_resolution()


@runtime_checkable
class ParallelPixels(Pixels, Protocol):
    """Pixels that can be decoded on several threads, which `open_image` grants."""

    threads: int


class Reader(Protocol):
    """Reads one format."""

    def __call__(self, path: Path, resources: ExitStack, /) -> list[Page]:
        """Describe the pages without decoding them, leaving what must be closed in `resources`."""


class Writer(Protocol):
    """Writes one format."""

    def __call__(self, path: Path, pages: Sequence[OutputPage], encoding: Encoding, /) -> None:
        """Write pages that the format can hold, taking their strips in order on this thread.

        `path` is a temporary name without a suffix. A companion file or folder is named by adding
        to it, as in ``f"{path}.pgw"``.
        """


@contextmanager
def decoding() -> Iterator[None]:
    """Turn whatever a decoder raises into `ImageError`, but let the system's faults through."""
    try:
        yield
    except (SrflowError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        reason = " ".join(str(error).split()) or type(error).__name__
        raise ImageError(f"the file is incomplete or damaged ({reason})") from error


class DecodedOnDemand:
    """The pixels of a decoder that gives the whole picture or nothing."""

    def __init__(self, decode: Callable[[], NDArray[Any]]) -> None:
        self._decode = decode
        self._array: NDArray[Any] | None = None

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[Any]:
        if self._array is None:
            with decoding():
                array = self._decode()
            self._array = array.reshape(*array.shape[:2], -1)
        return self._array[window]
