"""Points, smooth lines and text in 256 colours. A PNG with a palette is written several times as
fast as one in RGB, and that is most of a picture's cost."""

import math
from functools import lru_cache
from importlib.metadata import distribution

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from pillars.cpu.kernel import kernel
from pillars.geometry.ground import rough_ground
from pillars.palette import CLASS_COLOURS

AMBER, GREEN = CLASS_COLOURS[1:3]
WHITE, GREY, RED = "#f1f5f9", "#8391a7", "#ff4d5e"

_INKS = (*CLASS_COLOURS, WHITE, GREY, RED)
_BACKGROUND = "#0b1220"
_HEIGHT_RAMP = ("#3f5272", "#94a5c0", "#cbd5e6")
_SHADES, _LEVELS = 48, 16  # of points by height, after the background; of each ink's opacity
SHADED_METRES = 2.5  # above the ground, where points are brightest
_NEAREST = 0.1  # metres in front of a camera, where lines are cut


class Canvas:
    """`projection` is (3, 4), from metres to pixels times depth. Seen from above, depth is 1."""

    def __init__(self, size: tuple[int, int], projection: np.ndarray) -> None:
        self.projection = np.array(projection, np.float64)
        self.pixels = np.zeros(size[::-1], np.uint8)
        self._lettered: list[tuple[int, int, int, int]] = []  # darkened on a photo, to be legible

    def points(self, points: np.ndarray, dot: int) -> None:
        """(N, 3+) points as squares of `dot` pixels, brighter with height."""
        ground = rough_ground(points[:: len(points) // 2000 + 1, 2])
        _dots(self.pixels, np.ascontiguousarray(points, np.float32), self.projection, ground, dot)

    def lines(
        self, ends: np.ndarray, colour: str, width: float, opacity: np.ndarray | float = 1.0
    ) -> None:
        """(..., 2, 3) segments in metres; `opacity` broadcasts to (...)."""
        opacity = np.broadcast_to(opacity, ends.shape[:-2]).astype(np.float64).ravel()
        ends = self.project(ends).reshape(-1, 2, 3)
        _lines(self.pixels, ends, opacity, _first_index(colour), float(width))

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """(..., 3) metres -> (..., 3) pixels times depth, and depth."""
        return np.einsum("...j,ij->...i", xyz, self.projection[:, :3]) + self.projection[:, 3]

    def text(self, text: str, x: float, y: float, colour: str, size: int, align: float = 0) -> int:
        """`y` is the top. `align` runs from 0 for left to 1 for right. -> the width in pixels."""
        levels = _lettering(text, size)
        left, top = round(x - align * levels.shape[1]), round(y)
        shown = levels[max(-top, 0) :, max(-left, 0) :]
        area = self.pixels[max(top, 0) :, max(left, 0) :][: shown.shape[0], : shown.shape[1]]
        shown = shown[: area.shape[0], : area.shape[1]]
        np.copyto(area, shown + _first_index(colour), where=shown > 0)
        if area.size:
            self._lettered.append((left - 2, top, left + levels.shape[1] + 1, top + len(levels)))
        return levels.shape[1]

    def caption(self, text: str, x: float, y: float, colour: str, size: int) -> bool:
        """Centred text, unless it would cover other text -> whether it was written."""
        height, width = _lettering(text, size).shape
        left, right = x - width / 2, x + width / 2
        if any(
            a < right and left < c and b < y + height and y < d for a, b, c, d in self._lettered
        ):
            return False
        self.text(text, x, y, colour, size, align=0.5)
        return True

    def image(self, photo: Image.Image | None = None) -> Image.Image:
        """On the dark background, or over a photo of the same size."""
        image = Image.fromarray(self.pixels)
        colours = _palette()
        if photo is not None:
            image.putpalette(colours.round().astype(np.uint8).tobytes(), "RGBA")
            drawn, photo = image.convert("RGBA"), photo.convert("RGB")
            for area in self._lettered:
                photo.paste(_BACKGROUND, area)
            photo.paste(drawn, mask=drawn)
            return photo
        opacity = colours[:, 3:] / 255
        blended = colours[:, :3] * opacity + colours[0, :3] * (1 - opacity)
        image.putpalette(blended.round().astype(np.uint8).tobytes())
        return image


def _first_index(colour: str) -> int:
    return _SHADES + _LEVELS * _INKS.index(colour)


@lru_cache(maxsize=1)
def _palette() -> np.ndarray:
    """(256, 4) RGBA."""
    ramp = np.array([ImageColor.getrgb(colour) for colour in _HEIGHT_RAMP])
    steps = np.linspace(0, len(ramp) - 1, _SHADES - 1)
    shades = np.column_stack([np.interp(steps, range(len(ramp)), channel) for channel in ramp.T])
    opacities = np.linspace(0, 255, _LEVELS)
    inks = [(*ImageColor.getrgb(ink), opacity) for ink in _INKS for opacity in opacities]
    return np.array([(*ImageColor.getrgb(_BACKGROUND), 0), *((*s, 255) for s in shades), *inks])


@lru_cache(maxsize=8)
def _font(size: int) -> ImageFont.FreeTypeFont:
    """matplotlib's, which has more letters than Pillow's own. Importing it would be slow."""
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(path), size)


@lru_cache(maxsize=1024)
def _lettering(text: str, size: int) -> np.ndarray:
    """(H, W) opacity levels."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text[:200])
    mask = Image.new("L", (math.ceil(_font(size).getlength(text)) + 1, round(size * 1.3)))
    ImageDraw.Draw(mask).text((0, 0), text, 255, _font(size))
    return np.asarray(mask) // (256 // _LEVELS)


@kernel
def _dots(
    pixels: np.ndarray, points: np.ndarray, view: np.ndarray, ground: float, dot: int
) -> None:
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        depth = view[2, 0] * x + view[2, 1] * y + view[2, 2] * z + view[2, 3]
        if not depth >= _NEAREST:
            continue
        u = (view[0, 0] * x + view[0, 1] * y + view[0, 2] * z + view[0, 3]) / depth
        v = (view[1, 0] * x + view[1, 1] * y + view[1, 2] * z + view[1, 3]) / depth
        if 0 <= u < pixels.shape[1] - dot + 1 and 0 <= v < pixels.shape[0] - dot + 1:
            shade = 1 + int(min(max((z - ground) / SHADED_METRES, 0.0), 1.0) * (_SHADES - 2))
            for row in range(int(v), int(v) + dot):
                for column in range(int(u), int(u) + dot):
                    if not shade <= pixels[row, column] < _SHADES:
                        pixels[row, column] = shade


@kernel
def _lines(
    pixels: np.ndarray, ends: np.ndarray, opacity: np.ndarray, first: int, width: float
) -> None:
    reach = width / 2 + 0.5
    for line in range(len(ends)):
        a, b = ends[line, 0], ends[line, 1]
        if a[2] > b[2]:
            a, b = b, a
        if not (b[2] > _NEAREST and math.isfinite(a.sum() + b.sum())):
            continue
        cut = (_NEAREST - a[2]) / (b[2] - a[2]) if a[2] < _NEAREST else 0.0
        depth = max(a[2], _NEAREST)
        x, y = (a[0] + cut * (b[0] - a[0])) / depth, (a[1] + cut * (b[1] - a[1])) / depth
        dx, dy, target = b[0] / b[2] - x, b[1] / b[2] - y, pixels
        if abs(dy) > abs(dx):  # walk along the longer axis
            x, y, dx, dy, target = y, x, dy, dx, pixels.T
        square = max(dx * dx + dy * dy, 1e-12)
        for column in _span(min(x, x + dx) - reach, max(x, x + dx) + reach, target.shape[1]):
            run = column + 0.5 - x
            middle = y + (run * dy / dx if dx else 0.0)
            for row in _span(middle - 1.5 * reach, middle + 1.5 * reach, target.shape[0]):
                rise = row + 0.5 - y
                along = min(max((run * dx + rise * dy) / square, 0.0), 1.0)
                cover = min(reach - math.hypot(run - along * dx, rise - along * dy), 1.0)
                level = round(cover * opacity[line] * (_LEVELS - 1))
                below = target[row, column]
                if level > 0 and (below < _SHADES or below % _LEVELS <= level):
                    target[row, column] = first + level


@kernel
def _span(low: float, high: float, size: int) -> range:
    return range(int(min(max(low, 0.0), size)), int(min(max(high + 1, 0.0), size)))
