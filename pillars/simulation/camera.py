"""Pinhole cameras, and a segmenter for them that is never wrong."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image

from pillars.geometry.camera import Camera
from pillars.simulation.scene import Scene
from pillars.simulation.sensor import GROUND, cast

_PALETTE = (255 * colormaps["Set3"](np.arange(12))[:, :3]).astype(np.uint8)
_PALETTE[0] = (90, 96, 104)


def intrinsics(size: tuple[int, int], view: float) -> np.ndarray:
    """(3, 3) for an image that spans `view` degrees from left to right."""
    focal = size[0] / 2 / math.tan(math.radians(view) / 2)
    return np.array([[focal, 0, size[0] / 2], [0, focal, size[1] / 2], [0, 0, 1]])


def facing(yaw: float) -> np.ndarray:
    """The (4,) quaternion of a level camera, whose axes point right, down and forward."""
    cos, sin = math.cos(yaw / 2), math.sin(yaw / 2)
    return np.array([cos + sin, -cos - sin, cos - sin, sin - cos]) / 2


def class_map(
    camera: Camera,
    pose: np.ndarray,
    scene: Scene,
    time: float,
    numbers: Mapping[str, int],
    shrink: int = 1,
) -> np.ndarray:
    """(H, W) uint8 at 1 / `shrink` of the image's size: the number of the kind at each pixel, or
    0. `pose` is world_from_lidar."""
    inverse = np.linalg.inv(camera.image_from_lidar[:, :3])
    u, v = ((np.arange(side // shrink) + 0.5) * shrink for side in camera.size)
    rays = u[:, None] * inverse[:, 0] + (v[:, None] * inverse[:, 1] + inverse[:, 2])[:, None]
    centre = pose.copy()
    centre[:3, 3] -= pose[:3, :3] @ inverse @ camera.image_from_lidar[:, 3]
    poses = np.tile(centre, (len(u), 1, 1))
    _, struck, _ = cast(poses, rays, *scene.parts_at(time), len(scene.kinds))
    return np.array([0, *(numbers.get(kind, 0) for kind in scene.kinds)], np.uint8)[struck - GROUND]


def class_numbers(class_of_kind: Mapping[str, str], classes: Sequence[str]) -> dict[str, int]:
    """Each kind's position in `classes`, if it is there."""
    names = {kind: name.lower() for kind, name in class_of_kind.items()}
    return {kind: list(classes).index(name) for kind, name in names.items() if name in classes}


def write_view(root: Path, camera: Camera, classes: np.ndarray) -> None:
    """The map under `scores`, and an image that has one colour per class."""
    picture = Image.fromarray(classes)
    picture.putpalette(_PALETTE.tobytes())
    image, scores = root / camera.image, (root / "scores" / camera.image).with_suffix(".png")
    for path in (image, scores):
        path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(scores)
    picture = picture.resize(camera.size)
    (picture if image.suffix == ".png" else picture.convert("RGB")).save(image)
