"""Read HEIC, if the extra with its patented codec is installed."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from srflow.errors import ImageError
from srflow.formats.metadata import Metadata
from srflow.formats.page import DecodedOnDemand, Page
from srflow.raster import Raster


def read(path: Path, resources: ExitStack) -> list[Page]:
    """Describe the main picture of a HEIC file, whose pixels the decoder turns upright."""
    try:
        import pillow_heif
    except ImportError:
        raise ImageError(
            "reading HEIC takes `pip install 'srflow[heic]'`; or export it as JPEG or PNG"
        ) from None

    file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
    (width, height), info = file.size, file.info
    is_colour, is_premultiplied = file.mode.startswith("RGB"), file.premultiplied_alpha
    raster = Raster(
        height,
        width,
        (3 if is_colour else 1) + file.has_alpha,
        np.dtype(np.uint16 if ";" in file.mode else np.uint8),
        rgb=is_colour,
        alpha=("premultiplied" if is_premultiplied else "straight") if file.has_alpha else None,
    )
    pillow_heif.set_orientation(info)
    metadata = Metadata(
        lossy=True,
        icc=info.get("icc_profile"),
        xmp=info.get("xmp"),
        warnings=(f"only the main one of its {len(file)} pictures is done",) * (len(file) > 1),
    ).with_exif(info.get("exif"))
    if codes := info.get("nclx_profile"):
        metadata = metadata.with_colour_codes(
            codes["color_primaries"], codes["transfer_characteristics"]
        )
    return [Page(raster, DecodedOnDemand(lambda: np.asarray(file)), metadata, height * width)]
