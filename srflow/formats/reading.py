"""Open a file of any format."""

import os
import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from srflow.common.raster import Raster
from srflow.errors import ImageError
from srflow.formats.limits import check_input
from srflow.formats.page import Page, ParallelPixels, Reader, decoding
from srflow.formats.sidecars import with_sidecars
from srflow.formats.table import format_of_file


@contextmanager
def open_image(
    path: str | os.PathLike[str], *, max_pixels: int | None = None, threads: int = 1
) -> Iterator[list[Page]]:
    """Open an image file without decoding it.

    Parameters
    ----------
    path : path
        A file in any readable format, whatever its suffix.
    max_pixels : int, optional
        The most pixels to accept, in place of the built-in limits.
    threads : int
        How many threads may decode, in the formats that allow more than one.

    Yields
    ------
    list of Page
        Its pages, slices or frames, without pyramid levels. Pixels come as stored: the
        orientation is in the metadata.

    Raises
    ------
    ImageError
        If the file is empty, incomplete, damaged, unsupported or too large. Damage may show only
        when pixels are read. Any such error inside the block gains the file's name.
    OSError
        If the system cannot read the file.
    """
    path = Path(path)
    try:
        with ExitStack() as resources:
            file_format = format_of_file(path)
            if file_format.reader is None:
                raise ImageError(f"{file_format.name} files cannot be read; export it as TIFF")
            read: Reader = pkgutil.resolve_name(file_format.reader)
            with decoding():
                first, *others = read(path, resources)
            check_input([first, *others], max_pixels)
            for page in (first, *others):
                if threads > 1 and isinstance(page.pixels, ParallelPixels):
                    page.pixels.threads = threads
            with decoding():
                first = with_sidecars(path, first, resources)
            yield [first, *others]
    except ImageError as error:
        error.args = (f"{path}: {error}",)
        raise


def read_image(path: str | os.PathLike[str]) -> tuple[Raster, NDArray[Any]]:
    """Read the first page of an image file.

    Returns
    -------
    raster : Raster
        What the bands mean.
    pixels : numpy.ndarray
        Of shape (height, width, bands), with the file's sample type.
    """
    with open_image(path) as pages:
        raster = pages[0].raster
        return raster, pages[0].pixels[0 : raster.height, 0 : raster.width]
