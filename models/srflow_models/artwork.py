"""Random text, line art, halftones and patterns, of which folders of photographs hold few."""

import string
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_LETTERS = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 14)


def page(
    rng: np.random.Generator, side: int, sizes: tuple[int, int], *, smooth: bool
) -> NDArray[Any]:
    """Return lines of text, ``(side, side)`` float32, at a font size between `sizes`."""
    paper, ink = _shades(rng)
    image = Image.new("L", (side, side), paper)
    pen, size = ImageDraw.Draw(image), int(rng.integers(*sizes))
    pen.fontmode = "L" if smooth else "1"
    font = ImageFont.load_default(size)
    for top in range(0, side, int(size * rng.uniform(1.2, 2.5))):
        words = "".join(rng.choice(_LETTERS, 2 * side // size))
        pen.text((int(rng.integers(size)), top), words, ink, font)
    return np.asarray(image, np.float32) / 255


def drawing(rng: np.random.Generator, side: int, thinnest: int = 1) -> NDArray[Any]:
    """Return outlined shapes, hatching and dot screens with hard edges, ``(side, side)``."""
    paper, ink = _shades(rng)
    image = Image.new("L", (side, side), paper)
    pen, thickest = ImageDraw.Draw(image), rng.integers(2, 9)
    for _ in range(rng.integers(1, 9) ** 2):
        corners = rng.uniform(0, side, 2) + rng.normal(0, side / rng.uniform(3, 12), (4, 2))
        box = [*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()]
        fill = (None, paper, int(rng.integers(256)))[rng.integers(3)]
        width, shape = int(rng.integers(1, thickest)) * thinnest, rng.random()
        if shape < 0.35:
            pen.ellipse(box, fill, ink, width)
        elif shape < 0.5:
            pen.rectangle(box, fill, ink, width)
        elif shape < 0.65:
            pen.polygon(corners.ravel().tolist(), fill, ink, thinnest)
        elif shape < 0.93:
            pen.line(corners.ravel().tolist(), ink, width)
        else:
            screen = _screen(rng, side // 3, (4 * thinnest, 16 * thinnest))
            image.paste(ink, corners[0].astype(int).tolist(), Image.fromarray(screen))
    return np.asarray(image, np.float32) / 255


def poster(rng: np.random.Generator, side: int) -> NDArray[Any]:
    """Return ``(side, side, 3)``: text and shapes in flat colours, on panels of other colours."""
    image = Image.new("RGB", (side, side), _colour(rng))
    pen = ImageDraw.Draw(image)
    for _ in range(rng.integers(4, 24)):
        corners = rng.uniform(0, side, 2) + rng.normal(0, side / rng.uniform(4, 12), (4, 2))
        box = [*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()]
        outline, width, shape = _colour(rng), int(rng.integers(0, 10)), rng.random()
        if shape < 0.3:
            pen.ellipse(box, _colour(rng), outline, width)
        elif shape < 0.65:
            pen.rounded_rectangle(box, int(rng.choice((0, 0, 20))), _colour(rng), outline, width)
        elif shape < 0.85:
            pen.polygon(corners.ravel().tolist(), _colour(rng))
        else:
            pen.line(corners.ravel().tolist(), outline, width + 2)
    top = 0
    while top < side:
        size = int(2 ** rng.uniform(4.8, 7.6))
        words = "".join(rng.choice(_LETTERS, rng.integers(3, 2 * side // size)))
        bold = int(rng.choice((0, 0, 1, 2)) * size / 40)
        place = int(rng.integers(side // 3)), top
        pen.text(place, words, _colour(rng), ImageFont.load_default(size), stroke_width=bold)
        top += int(size * rng.uniform(1.2, 2.5))
    return np.asarray(image, np.float32) / 255


def _colour(rng: np.random.Generator) -> tuple[int, ...]:
    """Return white, black, a pure colour or any other."""
    kind = rng.random()
    if kind < 0.3:
        return (255 * int(kind < 0.2),) * 3
    return tuple(
        (rng.integers(2, size=3) * 255 if kind < 0.45 else rng.integers(256, size=3)).tolist()
    )


def hard_edged(
    rng: np.random.Generator, side: int, scale: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return a sharp picture, and one of `side` pixels that has no shades between its own.

    It is a code of square modules, or shapes that were sampled in the middle of each pixel.
    """
    subject = rng.random()
    if subject < 0.3:
        module, shades = int(rng.choice((1, 1, 2, 3))), np.array(_shades(rng), np.float32) / 255
        modules = (rng.random((side, side)) < rng.uniform(0.3, 0.7)).astype(int)
        low = np.take(shades, modules).repeat(module, 0).repeat(module, 1)[:side, :side]
        return low.repeat(scale, 0).repeat(scale, 1), low
    fine = 7  # Odd, so that each pixel has a middle.
    if subject < 0.65:
        plane = page(rng, side * fine, (11 * fine, 45 * fine), smooth=False)
    else:
        plane = drawing(rng, side * fine, thinnest=fine)
    high = Image.fromarray(plane).resize((side * scale,) * 2, Image.Resampling.BOX)
    return np.asarray(high), np.ascontiguousarray(plane[fine // 2 :: fine, fine // 2 :: fine])


def pattern(rng: np.random.Generator, side: int) -> NDArray[np.float32]:
    """Return a grating or grid, as of a facade or a fabric, or a noisy texture."""
    plane: NDArray[Any]
    if rng.random() < 0.7:
        plane = _screen(rng, side, periods=(5, 40)).astype(np.float32)
    else:
        frequencies = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 0.01
        spectrum = np.fft.rfft2(rng.standard_normal((side, side)))
        plane = np.fft.irfft2(spectrum / frequencies ** rng.uniform(0.3, 1.5), (side, side))
        plane = np.tanh(plane / plane.std() * rng.uniform(0.3, 3)) / 2 + 0.5
    paper, ink = _shades(rng)
    return np.asarray((paper + (ink - paper) * plane) / 255, np.float32)


def _screen(rng: np.random.Generator, side: int, periods: tuple[float, float]) -> NDArray[np.bool_]:
    y, x = np.indices((side, side), np.float32)
    angle = (0, np.pi / 4, rng.uniform(0, np.pi))[rng.integers(3)] + rng.normal(0, 0.03)
    phase = 2 * np.pi / rng.uniform(*periods) / (1 + x * rng.uniform(0, 0.3) / side)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    waves = np.cos((x * cos + y * sin) * phase)
    waves += np.cos((y * cos - x * sin) * phase) * int(rng.integers(2))
    return np.asarray(waves > rng.uniform(-0.3, 0.8))


def _shades(rng: np.random.Generator) -> tuple[int, int]:
    """Return the paper and the ink. Pure white and black clip a filter's overshoot."""
    light, dark = (255, 0) if rng.random() < 0.4 else rng.integers((170, 0), (256, 90)).tolist()
    return (light, dark) if rng.random() < 0.75 else (dark, light)
