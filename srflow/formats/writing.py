"""Write a file of any format."""

import os
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from srflow.formats.conform import conform
from srflow.formats.limits import check_output
from srflow.formats.metadata import Metadata
from srflow.formats.options import FileOptions
from srflow.formats.page import Encoding, OutputPage, Writer
from srflow.formats.staging import staged
from srflow.formats.table import Format, format_to_write
from srflow.options import available_cores
from srflow.raster import Raster


def prepare_pages(
    pages: Sequence[OutputPage], file_format: Format, encoding: Encoding
) -> list[OutputPage]:
    """Fit pages to a format before any work, or raise `ImageError` if it cannot hold them."""
    check_output(pages, file_format, encoding.options.max_pixels)
    return conform(pages, file_format, encoding.warn)


def write_pages(
    path: Path, pages: Sequence[OutputPage], file_format: Format, encoding: Encoding
) -> None:
    """Write prepared pages, and their world file, under the temporary name `path`."""
    assert file_format.writer is not None
    write: Writer = pkgutil.resolve_name(file_format.writer)
    write(path, pages, encoding)
    if place := pages[0].metadata.georeference:
        place.write_sidecars(path, file_format.suffixes[0], tags_kept=file_format.name == "TIFF")


def write_image(
    path: str | os.PathLike[str],
    pixels: NDArray[Any],
    *,
    metadata: Metadata | None = None,
    **options: Any,
) -> None:
    """Write one array to a file, which appears whole or not at all and replaces any other.

    Parameters
    ----------
    path : path
        Its suffix chooses the format.
    pixels : numpy.ndarray
        Of shape (height, width) or (height, width, bands). Two bands are grey and alpha, three
        are RGB and four are RGBA.
    metadata : Metadata, optional
    **options
        Fields of `FileOptions`, such as `quality`.
    """
    path = Path(path)
    file_format = format_to_write(path.name)
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    height, width, bands = pixels.shape
    raster = Raster(
        height,
        width,
        bands,
        pixels.dtype,
        rgb=bands in (3, 4),
        alpha="straight" if bands in (2, 4) else None,
    )
    encoding = Encoding(FileOptions(**options), available_cores())
    page = OutputPage(raster, iter([pixels]), metadata or Metadata())
    pages = prepare_pages([page], file_format, encoding)
    with staged(path) as stage:
        write_pages(stage.path, pages, file_format, encoding)
        stage.commit(overwrite=True)
