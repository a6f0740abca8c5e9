"""Give a file that is named as an OME-TIFF the XML that makes it one."""

from collections.abc import Sequence
from dataclasses import replace

from srflow.errors import ImageError
from srflow.formats import ome
from srflow.formats.descriptions import is_imagej, is_structured, shape_record
from srflow.formats.page import Encoding, OutputPage
from srflow.formats.stack import are_alike, fits_ome, stack_of, to_ome


def with_ome_xml(pages: Sequence[OutputPage], encoding: Encoding) -> list[OutputPage]:
    """Describe pages as one stack or, if they differ, as an image each."""
    first, text = pages[0].metadata, pages[0].metadata.description or ""
    for page in pages:
        if not fits_ome(page.raster) or page.metadata.masked:
            what = "a mask" if page.metadata.masked else f"{page.raster.dtype} samples"
            raise ImageError(f"OME-TIFF cannot hold {what}; use TIFF")
    if first.imagej:
        encoding.warn("OME-TIFF cannot hold its ImageJ labels and display settings")
    has_notes = shape_record(text).keys() - {"shape", "axes"}
    caption = text if has_notes or not is_structured(text) else None
    groups = [pages] if are_alike(pages) or is_imagej(text) else [[page] for page in pages]
    xml = to_ome([(stack_of(group), group[0].raster) for group in groups], caption)
    metadata = replace(
        first, description=ome.stripped(xml) if encoding.options.strip else xml, imagej=None
    )
    return [replace(pages[0], metadata=metadata), *pages[1:]]
