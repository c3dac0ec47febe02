"""A cloud and its boxes, from above and through a camera."""

import io
import math
import zlib
from collections.abc import Sequence

import numpy as np
from PIL import Image

from pillars.geometry.boxes import CORNERS
from pillars.geometry.camera import Camera
from pillars.geometry.poses import rotation_matrices
from pillars.grid import Grid
from pillars.viz.canvas import GREY, WHITE, Canvas
from pillars.viz.layers import Layer

_PIXELS = 880  # along the grid's longer side
_LEAST_WIDTH = 480  # room for the title
_LINE = 26  # pixels for the title, and for each line of the legend
_SPARSE = 40_000  # clouds with fewer points get larger dots

# Between the bottom corners 0 to 3, the top corners 4 to 7, the centre 8 and the front 9.
_FOOTPRINT = [(0, 1), (1, 2), (2, 3), (3, 0), (8, 9)]
_WIREFRAME = [*_FOOTPRINT, (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7)]
_POINTS = np.array(
    [*((x, y, z) for z in (-0.5, 0.5) for x, y in CORNERS), (0, 0, -0.5), (0.5, 0, -0.5)]
)


def birds_eye(
    points: np.ndarray,
    layers: Sequence[Layer],
    grid: Grid,
    title: str = "",
    trails: Sequence[tuple[np.ndarray, str]] = (),
) -> Image.Image:
    """(N, 3+) points over the grid's range, x to the right. A stroke marks each box's front.
    A trail is (T, 3) places, the latest last, and a colour."""
    x_min, y_min, _, x_max, y_max, _ = grid.range
    longer = max(x_max - x_min, y_max - y_min)
    scale = _PIXELS / longer
    width = max(round(scale * (x_max - x_min)), _LEAST_WIDTH)
    height = round(scale * (y_max - y_min))
    left = width / 2 - scale * (x_min + x_max) / 2
    view = np.array([[scale, 0, 0, left], [0, -scale, 0, scale * y_max + _LINE], [0, 0, 0, 1]])
    canvas = Canvas((width, height + 2 * _LINE), view)

    step = round_step(longer / 8)
    xs, ys = _ticks(x_min, x_max, step), _ticks(y_min, y_max, step)
    rulers = [[(x, y_min, 0), (x, y_max, 0)] for x in xs]
    rulers += [[(x_min, y, 0), (x_max, y, 0)] for y in ys]
    canvas.lines(np.reshape(rulers, (-1, 2, 3)), GREY, 1.0, 0.2)
    canvas.points(points, dot=1 + (len(points) < _SPARSE))
    for colour in dict.fromkeys(colour for _, colour in trails):
        _draw_trails(canvas, [places for places, own in trails if own == colour], colour)
    _draw_layers(canvas, layers, _FOOTPRINT)
    canvas.pixels[:_LINE] = canvas.pixels[-_LINE:] = 0
    for x in xs:
        canvas.text(f"x {x:g} m", left + scale * x + 4, height + _LINE - 16, GREY, 11)
    for y in ys[ys > y_min + 30 / scale]:
        canvas.text(f"y {y:g}", left + scale * x_min + 4, view[1, 3] - scale * y + 2, GREY, 11)
    _annotate(canvas, layers, title)
    return canvas.image()


def camera_view(
    points: np.ndarray, layers: Sequence[Layer], camera: Camera, title: str = ""
) -> Image.Image:
    """Boxes on the camera's image or, if it has none, on the points as it would see them."""
    photo = None
    if camera.image:
        with Image.open(camera.image) as file:
            photo = file.convert("RGB").resize(camera.size)
    canvas = Canvas(camera.size, camera.image_from_lidar)
    if photo is None:
        canvas.points(points, dot=2)
    _draw_layers(canvas, layers, _WIREFRAME)
    _annotate(canvas, layers, title)
    return canvas.image(photo)


def encode(image: Image.Image) -> tuple[bytes, str]:
    """-> a file's content and its format: `png` for a drawing, `jpeg` for a photo."""
    buffer, drawing = io.BytesIO(), image.mode == "P"
    if drawing:
        image.save(buffer, "png", compress_type=zlib.Z_RLE)
    else:
        image.save(buffer, "jpeg", quality=88, subsampling=0)
    return buffer.getvalue(), "png" if drawing else "jpeg"


def round_step(rough: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(rough))
    return min((power * n for n in (1, 2, 5, 10)), key=lambda step: abs(math.log(step / rough)))


def _ticks(low: float, high: float, step: float) -> np.ndarray:
    return np.arange(math.ceil(low / step), math.ceil(high / step)) * step


def _draw_trails(canvas: Canvas, trails: Sequence[np.ndarray], colour: str) -> None:
    """All at once, since a call costs more than a trail's pixels. Each fades toward its start."""
    places, lengths = np.concatenate(trails), np.array([len(trail) for trail in trails])
    steps = np.arange(len(places)) - np.repeat(lengths.cumsum() - lengths, lengths)
    ends = np.flatnonzero(steps)
    shares = steps[ends] / (np.repeat(lengths, lengths)[ends] - 1)
    canvas.lines(np.stack([places[ends - 1], places[ends]], 1), colour, 1.6, 0.2 + 0.7 * shares)


def _draw_layers(canvas: Canvas, layers: Sequence[Layer], edges: list[tuple[int, int]]) -> None:
    for layer in layers:
        corners = _corners(layer)
        canvas.lines(corners[:, edges], layer.colour, layer.width, layer.opacity()[:, None])
        seen = canvas.project(corners)
        for row, caption in layer.captions().items():
            if seen[row, :, 2].min() > 0 and np.isfinite(seen[row]).all():
                x, y = seen[row, :, :2].T / seen[row, :, 2]
                if not canvas.caption(caption, x.mean(), y.min() - 15, layer.colour, 11):
                    canvas.caption(caption, x.mean(), y.max() + 1, layer.colour, 11)


def _corners(layer: Layer) -> np.ndarray:
    """(M, 10, 3), in the order of `_WIREFRAME`."""
    boxes, rotations = layer.boxes, rotation_matrices(layer.quaternions())
    return np.einsum("mij,mcj->mci", rotations, _POINTS * boxes[:, None, 3:6]) + boxes[:, None, :3]


def _annotate(canvas: Canvas, layers: Sequence[Layer], title: str) -> None:
    canvas.text(title, 8, 5, WHITE, 13)
    shown = [layer for layer in layers if len(layer.boxes)]
    x, size = 8, 13 if len(shown) < 8 else 10
    for layer in shown:
        y = len(canvas.pixels) - _LINE + 5
        x += canvas.text(f"■ {layer.name}", x, y, layer.colour, size) + size
