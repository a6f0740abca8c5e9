"""What a file says about a picture, in a form that no format owns."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from srflow.formats import exif
from srflow.formats.descriptions import Resize, is_structured, resize_description
from srflow.formats.geo import Georeference
from srflow.formats.options import FileOptions
from srflow.raster import Raster

CM_PER_INCH = 2.54

#: The PNG chunks that say what the numbers mean. They stay when metadata is stripped.
PNG_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI")

_XMP_PIXEL_COUNT = re.compile(
    rb"((?:exif:Pixel[XY]Dimension|tiff:Image(?:Width|Length)|GPano:\w+Pixels)(?:=[\"']|>))(\d+)"
)
_XMP_RESOLUTION = re.compile(rb"(tiff:([XY])Resolution(?:=[\"']|>))(\d+)")


@dataclass(frozen=True)
class Resolution:
    """Pixels per unit along each axis. Without a unit, only their ratio may mean anything."""

    x: float
    y: float
    unit: Literal["inch", "cm"] | None

    @classmethod
    def from_tags(cls, x: float, y: float, unit: int) -> Self | None:
        """Interpret the three resolution tags of TIFF or EXIF."""
        if not (x > 0 and y > 0):
            return None
        return cls(x, y, "inch" if unit == 2 else "cm" if unit == 3 else None)

    @property
    def unit_tag(self) -> int:
        """The unit's code in TIFF and EXIF."""
        return {None: 1, "inch": 2, "cm": 3}[self.unit]

    def per(self, centimetres: float) -> tuple[float, float]:
        """Count the pixels in a length along each axis. There must be a unit."""
        units = centimetres / (CM_PER_INCH if self.unit == "inch" else 1)
        return self.x * units, self.y * units


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """Everything about a picture that the engine need not know.

    Attributes
    ----------
    colour : {"cmyk", "lab", "negative"}, optional
        The colour space, unless it is grey, RGB or unnamed bands. CMYK counts ink from 0. The
        a and b of Lab are offset by half the type's range. Negative grey has 0 for white.
    extra_samples : tuple of int
        TIFF's meaning of each band after the colours.
    lossy : bool
        Whether the pixels were compressed with loss.
    classes : bool
        Whether the values are codes, which cannot be interpolated.
    colormap : numpy.ndarray, optional
        The (3, n) uint16 table that a TIFF shows its one band through.
    icc, exif, xmp, iptc : bytes, optional
        As stored. `exif` starts at its TIFF header.
    orientation : int
        From 1 to 8, as in EXIF.
    resolution : Resolution, optional
    georeference : Georeference, optional
    description : str, optional
        A TIFF's description, which may be OME-XML or ImageJ's settings.
    imagej : dict, optional
        ImageJ's labels, display ranges and colour tables.
    stack : optional
        An OME-Zarr's axes, extent and channels, which do not depend on the pixel size.
    png_chunks, jpeg_segments : tuple of (name, bytes)
        Text and the like, which only the same format can take back.
    delay : int, optional
        How many milliseconds this frame of an animation is shown.
    loops : int
        How often the animation plays; 0 is for ever.
    software : str, optional
        What made the picture.
    warnings : tuple of str
        What the reader had to leave behind.
    """

    colour: Literal["cmyk", "lab", "negative"] | None = None
    extra_samples: tuple[int, ...] = ()
    lossy: bool = False
    classes: bool = False
    colormap: Any = None
    icc: bytes | None = field(default=None, repr=False)
    exif: bytes | None = field(default=None, repr=False)
    xmp: bytes | None = field(default=None, repr=False)
    iptc: bytes | None = field(default=None, repr=False)
    orientation: int = 1
    resolution: Resolution | None = None
    georeference: Georeference | None = None
    description: str | None = None
    imagej: dict[str, Any] | None = None
    stack: Any = None
    png_chunks: tuple[tuple[bytes, bytes], ...] = ()
    jpeg_segments: tuple[tuple[int, bytes], ...] = ()
    delay: int | None = None
    loops: int = 0
    software: str | None = None
    warnings: tuple[str, ...] = ()

    def with_exif(self, block: bytes | None) -> Self:
        """Add an EXIF block, with its orientation, and its resolution if there is no other."""
        block = (block or b"").removeprefix(exif.PREFIX)
        if not block.startswith(exif.HEADERS):
            return self
        values = exif.read_numbers(block)
        stated = Resolution.from_tags(
            values.get(exif.X_RESOLUTION, 0),
            values.get(exif.Y_RESOLUTION, 0),
            int(values.get(exif.RESOLUTION_UNIT, 2)),
        )
        has_size = self.resolution and self.resolution.unit
        orientation = int(values.get(exif.ORIENTATION, 1))
        return replace(
            self,
            exif=block,
            orientation=orientation if 1 <= orientation <= 8 else 1,
            resolution=self.resolution if has_size else stated or self.resolution,
        )

    def with_colour_codes(self, primaries: int, transfer: int) -> Self:
        """Note a colour space by its codes in ITU-T H.273, unless it is near enough to sRGB."""
        if self.icc or (primaries in (1, 2) and transfer in (1, 2, 6, 13)):
            return self
        return replace(self, png_chunks=((b"cICP", bytes((primaries, transfer, 0, 1))),))

    @property
    def needs_colour_chunks(self) -> bool:
        """Whether only PNG's chunks say that the colours are not sRGB."""
        chunks = dict(self.png_chunks)
        gamma = int.from_bytes(chunks.get(b"gAMA", b"")) / 100_000
        is_unusual = b"cICP" in chunks or (gamma > 0 and abs(gamma - 1 / 2.2) > 0.01)
        return is_unusual and not self.icc and b"sRGB" not in chunks

    def stripped(self) -> Self:
        """Drop what may be private or bulky. What places and measures the pixels stays."""
        return replace(
            self,
            icc=None,
            exif=None,
            xmp=None,
            iptc=None,
            description=self.description if is_structured(self.description) else None,
            png_chunks=tuple(chunk for chunk in self.png_chunks if chunk[0] in PNG_COLOUR_CHUNKS),
            jpeg_segments=(),
            software=None,
        )

    def resized(self, old: Raster, resize: Resize, options: FileOptions) -> Self:
        """Describe the same scene, sampled at the size that `resize` gives for `old`."""
        new = resize(old)
        across, down = new.width / old.width, new.height / old.height
        before = after = self.resolution
        if not isinstance(options.dpi, str):
            after = Resolution(options.dpi, options.dpi, "inch")
        elif before and options.dpi == "scale":
            after = Resolution(before.x * across, before.y * down, before.unit)
        denser = (after.x / before.x, after.y / before.y) if before and after else (1, 1)
        return replace(
            self,
            resolution=after,
            exif=self.exif
            and _resize_exif(self.exif, new, (across, down), after, self.orientation),
            xmp=self.xmp and _resize_xmp(self.xmp, (across, down), denser),
            georeference=self.georeference and self.georeference.scaled(across, down),
            description=self.description and resize_description(self.description, old, resize),
        )


def _resize_exif(
    block: bytes,
    new: Raster,
    scale: tuple[float, float],
    resolution: Resolution | None,
    orientation: int,
) -> bytes:
    old = exif.read_numbers(block)
    values: dict[int, float] = {
        **dict.fromkeys(exif.WIDTHS, new.width),
        **dict.fromkeys(exif.HEIGHTS, new.height),
        exif.ORIENTATION: orientation,
        # Panorama and photogrammetry programs work out the sensor's size from these.
        exif.SENSOR_X_RESOLUTION: old.get(exif.SENSOR_X_RESOLUTION, 0) * scale[0],
        exif.SENSOR_Y_RESOLUTION: old.get(exif.SENSOR_Y_RESOLUTION, 0) * scale[1],
    }
    if resolution:
        values[exif.X_RESOLUTION], values[exif.Y_RESOLUTION] = resolution.x, resolution.y
        values[exif.RESOLUTION_UNIT] = resolution.unit_tag
    return exif.replace_numbers(block, values)


def _resize_xmp(xmp: bytes, scale: tuple[float, float], denser: tuple[float, float]) -> bytes:
    def count(match: re.Match[bytes]) -> bytes:
        is_down = bool(re.search(rb"YDim|Length|Height|Top", match[1]))
        return b"%s%d" % (match[1], round(int(match[2]) * scale[is_down]))

    def numerator(match: re.Match[bytes]) -> bytes:
        return b"%s%d" % (match[1], round(int(match[3]) * denser[match[2] == b"Y"]))

    return _XMP_RESOLUTION.sub(numerator, _XMP_PIXEL_COUNT.sub(count, xmp))
