"""Keep the sizes true in a TIFF's description: OME-XML, ImageJ's settings and tifffile's shape."""

import json
import re
from collections.abc import Callable
from dataclasses import replace

from srflow.raster import Raster

#: Gives the output's raster for an input's.
Resize = Callable[[Raster], Raster]

_OME_PIXELS = re.compile(r"<(?:\w+:)?Pixels\s[^>]*>")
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
    return bool(text and text.startswith("{") and '"shape": [' in text)


def is_structured(text: str | None) -> bool:
    """Tell whether a description says how the pages form a stack."""
    return is_ome(text) or is_imagej(text) or is_shaped(text)


def resize_description(text: str, old: Raster, resize: Resize) -> str:
    """Rewrite the pixel counts and pixel sizes in a description. Free text stays as it is."""
    if is_ome(text):
        xml = _OME_PIXELS.sub(lambda match: _resize_ome_pixels(match[0], old, resize), text)
        return _resize_ome_shapes(xml, _scales(old, resize))
    if is_imagej(text):  # Its pixel size is in the resolution tags; its origin is in pixels.
        scale = _scales(old, resize)
        return re.sub(
            r"(?m)^([xy])origin=(\S+)",
            lambda match: f"{match[1]}origin={float(match[2]) * scale[match[1].upper()]}",
            text,
        )
    return _resize_shape(text, old, resize(old)) if is_shaped(text) else text


def _scales(old: Raster, resize: Resize) -> dict[str, float]:
    new = resize(old)
    return {"X": new.width / old.width, "Y": new.height / old.height}


def _resize_ome_pixels(element: str, first: Raster, resize: Resize) -> str:
    """Rewrite the attributes of one of the file's images, which may differ in size."""
    sizes = {
        axis: int(n) for _, is_physical, axis, n in _OME_SIZE.findall(element) if not is_physical
    }
    scale = _scales(replace(first, height=sizes["Y"], width=sizes["X"]), resize)

    def size(match: re.Match[str]) -> str:
        start, is_physical, axis, value = match.groups()
        number = float(value) / scale[axis] if is_physical else round(int(value) * scale[axis])
        return f"{start}{number}"

    element = element.replace('BigEndian="true"', 'BigEndian="false"')
    return _OME_SIZE.sub(size, element.replace('Type="bit"', 'Type="uint8"'))


def _resize_ome_shapes(xml: str, scale: dict[str, float]) -> str:
    def coordinate(match: re.Match[str]) -> str:
        axis = "X" if "X" in match[2] or match[2] == "Width" else "Y"
        return f"{match[1]}{float(match[3]) * scale[axis]}"

    def point(match: re.Match[str]) -> str:
        return f"{float(match[1]) * scale['X']},{float(match[2]) * scale['Y']}"

    def shape(match: re.Match[str]) -> str:
        element = _OME_COORDINATE.sub(coordinate, match[0])
        return re.sub(r"""\sPoints=["'][^"']*""", lambda m: _OME_POINT.sub(point, m[0]), element)

    return _OME_SHAPE.sub(shape, xml)


def _resize_shape(text: str, old: Raster, new: Raster) -> str:
    try:
        record = json.loads(text)
    except ValueError:
        return text
    record.pop("truncated", None)
    shape = record.get("shape", [])
    if len(record) == 1 and shape == list(old.shape[: 3 if old.bands > 1 else 2]):
        return ""  # It says no more than the page does.
    for axis in reversed(range(len(shape) - 1)):
        is_plane = shape[axis : axis + 2] == [old.height, old.width]
        if is_plane and (old.bands == 1 or shape[axis + 2 :] == [old.bands]):
            shape[axis : axis + 2] = new.height, new.width
            return json.dumps(record)
    return ""  # The bands were stored apart and no longer are, so the pages speak for themselves.
