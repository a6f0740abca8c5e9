"""Tell a TIFF's pages from its pyramid levels, masks and thumbnails."""

import re
from typing import NamedTuple

import tifffile
from tifffile import FILETYPE, TiffFile, TiffPage

from srflow.errors import ImageError
from srflow.formats.page import CUT_SHORT

#: Slide scanners add a label, an overview and thumbnails that no flag marks as such.
_SLIDE_KINDS = frozenset(("svs", "bif", "philips", "qpi"))


class Plane(NamedTuple):
    """A picture in a TIFF.

    Attributes
    ----------
    page : tifffile.TiffPage
        The directory that describes it.
    shift : int
        How many bytes after that directory's data it lies. Above 4 GiB, ImageJ describes only the
        first slice of a stack.
    mask : tifffile.TiffPage, optional
        GDAL's mask of its valid pixels.
    """

    page: TiffPage
    shift: int = 0
    mask: TiffPage | None = None


def find_planes(file: TiffFile) -> list[Plane]:
    """List a file's full-size pictures, or raise `ImageError` if any part of them is missing."""
    directories = _list_directories(file)
    _check_last_directory(file)
    planes: list[Plane] = []
    if file.flags & _SLIDE_KINDS:
        planes = [Plane(page.aspage()) for page in file.series[0] if page]
    elif len(directories) == 1 and (file.is_imagej or file.is_shaped):
        page = directories[0]
        shifts = range(0, _stated_pages(file, page) * page.nbytes, page.nbytes)
        _check_data(Plane(page, shifts[-1]))
        planes = [Plane(page, shift) for shift in shifts]
    else:
        for page in directories:
            if page.is_mask:
                if planes and page.shape == planes[-1].page.shaped[2:4]:
                    planes[-1] = planes[-1]._replace(mask=page)
            elif not _is_reduced(page, planes[-1].page if planes else None):
                planes.append(Plane(page))
    planes = planes or [Plane(directories[0])]
    for plane in planes:
        _check_data(plane)
    return planes


def _list_directories(file: TiffFile) -> list[TiffPage]:
    """Follow the chain of directories, which tifffile would follow around a loop for ever."""
    directories: dict[int, TiffPage] = {}
    for page in file.pages:
        if page.offset in directories:
            raise ImageError("the file is damaged: its chain of pages runs in a loop")
        directories[page.offset] = page.aspage()
    return list(directories.values())


def _stated_pages(file: TiffFile, page: TiffPage) -> int:
    if not page.is_final:
        return 1
    if file.is_imagej:
        count = re.search(r"^images=(\d+)", page.description, re.MULTILINE)
        return max(1, int(count[1])) if count else 1
    return file.series[0].size // page.size if file.series[0].is_truncated else 1


def _is_reduced(page: TiffPage, full: TiffPage | None) -> bool:
    """Tell whether a directory is a smaller copy, which some pyramids leave unflagged."""
    if page.parent.is_ome:  # Its XML counts every directory, and its levels hang below them.
        return False
    if page.is_reduced or full is None:
        return page.is_reduced
    if page.subfiletype & FILETYPE.PAGE or page.is_shaped:
        return False
    factor = round(full.imagewidth / page.imagewidth)
    return (
        full.is_tiled
        and page.is_tiled
        and factor >= 2
        and abs(full.imagewidth / factor - page.imagewidth) <= 1
        and abs(full.imagelength / factor - page.imagelength) <= 1
        and (page.dtype, page.samplesperpixel) == (full.dtype, full.samplesperpixel)
    )


def _check_last_directory(file: TiffFile) -> None:
    """Notice pages that are cut off, at which tifffile stops without an error."""
    if file.pages and (position := file.pages.next_page_offset):
        file.filehandle.seek(position)
        if not any(file.filehandle.read(file.tiff.offsetsize)):
            return
    raise ImageError("the file is incomplete: it ends before its last page")


def _check_data(plane: Plane) -> None:
    page = plane.page
    ends = map(int.__add__, page.dataoffsets, page.databytecounts)
    if max(ends, default=0) + plane.shift > page.parent.filehandle.size:
        raise ImageError(CUT_SHORT)
    if len(page.dataoffsets) < tifffile.product(page.chunked):
        raise ImageError("the file is damaged: it lists too few tiles or strips for its size")
    if not any(page.databytecounts) and not page.is_geotiff:
        raise ImageError("the file is incomplete: its pixels have not been written")
