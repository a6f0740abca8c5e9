"""Keep the sizes true in a TIFF's description: OME-XML, ImageJ's settings and tifffile's shape."""

import json
import re

from srflow.raster import Raster

_OME_SIZE = re.compile(r"""(\s(Physical)?Size([XY])=["'])([^"']+)""")
_OME_SHAPE = re.compile(r"<(?:\w+:)?(?:Rectangle|Ellipse|Point|Line|Poly\w+|Label|Mask)\s[^>]*>")
_OME_COORDINATE = re.compile(r"""(\s([XY][12]?|Radius[XY]|Width|Height)=["'])([^"']+)""")
_OME_POINT = re.compile(r"([-+.\deE]+),([-+.\deE]+)")


def is_ome(text: str | None) -> bool:
    """Tell whether a description is OME-XML."""
    return bool(text and re.search(r"<(\w+:)?OME[\s>]", text))


def is_imagej(text: str | None) -> bool:
    """Tell whether a description holds ImageJ's settings."""
    return bool(text and text.startswith(("ImageJ=", "SCIFIO=")))


def is_shaped(text: str | None) -> bool:
    """Tell whether a description is the JSON in which tifffile records an array's shape."""
    return bool(text and text.startswith("{") and '"shape":' in text)


def is_structured(text: str | None) -> bool:
    """Tell whether a description says how the pages form a stack."""
    return is_ome(text) or is_imagej(text) or is_shaped(text)


def resize_description(text: str, old: Raster, new: Raster) -> str:
    """Rewrite the pixel counts and pixel sizes in a description. Free text stays as it is."""
    scale = {"X": new.width / old.width, "Y": new.height / old.height}
    if is_ome(text):
        return _resize_ome(text, scale)
    if is_imagej(text):  # Its pixel size is in the resolution tags; its origin is in pixels.
        return re.sub(
            r"(?m)^([xy])origin=(\S+)",
            lambda match: f"{match[1]}origin={float(match[2]) * scale[match[1].upper()]}",
            text,
        )
    return _resize_shape(text, old, new) if is_shaped(text) else text


def _resize_ome(xml: str, scale: dict[str, float]) -> str:
    def size(match: re.Match[str]) -> str:
        start, is_physical, axis, value = match.groups()
        if is_physical:
            return f"{start}{float(value) / scale[axis]}"
        return f"{start}{round(int(value) * scale[axis])}"

    def coordinate(match: re.Match[str]) -> str:
        axis = "X" if "X" in match[2] or match[2] == "Width" else "Y"
        return f"{match[1]}{float(match[3]) * scale[axis]}"

    def point(match: re.Match[str]) -> str:
        return f"{float(match[1]) * scale['X']},{float(match[2]) * scale['Y']}"

    def shape(match: re.Match[str]) -> str:
        element = _OME_COORDINATE.sub(coordinate, match[0])
        return re.sub(r"""\sPoints=["'][^"']*""", lambda m: _OME_POINT.sub(point, m[0]), element)

    xml = re.sub(r"<(?:\w+:)?Pixels\s[^>]*>", lambda match: _OME_SIZE.sub(size, match[0]), xml)
    return _OME_SHAPE.sub(shape, xml)


def _resize_shape(text: str, old: Raster, new: Raster) -> str:
    try:
        record = json.loads(text)
    except ValueError:
        return text
    shape = record["shape"]
    for axis in reversed(range(len(shape) - 1)):
        is_plane = shape[axis : axis + 2] == [old.height, old.width]
        if is_plane and (old.bands == 1 or shape[axis + 2 :] == [old.bands]):
            shape[axis : axis + 2] = new.height, new.width
            return json.dumps(record)
    return ""  # The bands were stored apart and no longer are, so the pages speak for themselves.
