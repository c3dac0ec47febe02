"""KITTI's text files, and its camera frame: x right, y down, z forward."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from pillars.errors import InputError
from pillars.geometry import footprint_corners, wrap_angle
from pillars.geometry.camera import Camera
from pillars.geometry.poses import transform
from pillars.io.files import read_rows, read_text
from pillars.structures import Rows

# Easy, moderate, hard: least image height in pixels, most occlusion, most truncation.
DIFFICULTIES = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}

# Each of KITTI's recording days has its own focal length and image size, so needs no image.
_IMAGE_SIZES = {707.0493: (1224, 370), 718.3351: (1238, 374), 718.856: (1241, 376)}
_USUAL_IMAGE_SIZE = (1242, 375)
# Radians between the camera and the LiDAR on those days. Every published model and score takes the
# two as aligned, so this much is left out of a box's yaw.
_IGNORED_TURNS = {
    721.5377: 0.0002347868056094228,
    707.0493: -0.0015962317547667418,
    718.3351: 0.004852600231564347,
    718.856: 0.0004276942201104964,
}
_KEYS = {"R0_rect": ("r0_rect", "r_rect", "r0", "r_rect_00"), "P2": ("p2", "p_rect_02")}
_KEYS |= {"Tr_velo_to_cam": ("tr_velo_to_cam", "tr_velo_cam", "tr_velo_to_cam_2", "tr")}
_NEAREST_DEPTH = 0.01


@dataclass(frozen=True, eq=False)
class KittiObjects(Rows):
    """The rows of a label or result file."""

    names: np.ndarray  # (M,) strings
    truncation: np.ndarray  # (M,)
    occlusion: np.ndarray  # (M,)
    alpha: np.ndarray  # (M,) the angle at which the camera sees the object
    image_boxes: np.ndarray  # (M, 4) left, top, right, bottom
    camera_boxes: np.ndarray  # (M, 7) height, width, length, bottom centre, rotation about y
    scores: np.ndarray  # (M,)

    @classmethod
    def read(cls, path: Path, scored: bool = False) -> Self:
        rows = read_rows(path)
        values = np.zeros((len(rows), 15))
        for row, (line, words) in zip(values, rows, strict=True):
            if not 15 + scored <= len(words) <= 16:
                raise InputError(
                    f"{path}, line {line}: {len(words)} columns, but a KITTI"
                    f" {'result has 16' if scored else 'label has 15'}. Mend or remove the line."
                )
            row[: len(words) - 1] = numbers = _numbers(words[1:], path, line)
            if not scored and words[0].lower() != "dontcare" and min(numbers[7:10]) <= 0:
                raise InputError(f"{path}, line {line}: a box's sizes must be above 0.")
        names = np.array([words[0] for _, words in rows], str)
        truncation, occlusion, alpha = values[:, :3].T
        return cls(
            names, truncation, occlusion, alpha, values[:, 3:7], values[:, 7:14], values[:, 14]
        )

    def text(self, scored: bool = False) -> str:
        columns = [self.alpha, self.image_boxes, self.camera_boxes, *[self.scores] * scored]
        rows = zip(
            self.names, self.truncation, self.occlusion, np.column_stack(columns), strict=True
        )
        return "".join(
            f"{name} {truncation:.2f} {occlusion:.0f} {' '.join(f'{v:.6f}' for v in values)}\n"
            for name, truncation, occlusion, values in rows
        )

    @property
    def image_heights(self) -> np.ndarray:
        return np.abs(self.image_boxes[:, 3] - self.image_boxes[:, 1])

    def within(self, difficulty: str) -> np.ndarray:
        """(M,) which labels count at a difficulty."""
        height, occlusion, truncation = DIFFICULTIES[difficulty]
        visible = (self.occlusion <= occlusion) & (self.truncation <= truncation)
        return visible & (self.image_heights > height)

    def upright_boxes(self) -> np.ndarray:
        """(M, 7) ordinary boxes in the camera frame turned z-up, where overlaps are scored."""
        return _upright(self.camera_boxes)


@dataclass(frozen=True, eq=False)
class Calibration:
    projection: np.ndarray  # (3, 4) the left colour image from the rectified camera
    camera_from_lidar: np.ndarray  # (4, 4)
    image_size: tuple[int, int]  # width, height

    @staticmethod
    def read(path: Path, image_size: tuple[int, int] | None = None) -> "Calibration":
        text = read_text(path)
        try:
            return Calibration._parsed(text, image_size)
        except InputError as error:
            raise InputError(f"{path}{error}") from None

    @staticmethod
    @lru_cache(maxsize=64)  # the frames of one day share their text
    def _parsed(text: str, image_size: tuple[int, int] | None) -> "Calibration":
        """Its errors lack the file's name."""
        entries = {}
        for line, row in enumerate(text.splitlines(), 1):
            key, *values = row.replace(":", " ", 1).split() or [""]
            entries[key.lower()] = (line, values)

        def matrix(key: str, columns: int) -> np.ndarray:
            if (found := next((entries[k] for k in _KEYS[key] if k in entries), None)) is None:
                raise InputError(f" has no {key} line.")
            (line, values), padded = found, np.eye(4)
            if len(values) not in (3 * columns, 16):
                raise InputError(
                    f", line {line}: {key} needs {3 * columns} numbers, not {len(values)}."
                )
            columns = 4 if len(values) == 16 else columns
            padded[:3, :columns] = np.reshape(_numbers(values, "", line), (-1, columns))[:3]
            if abs(np.linalg.det(padded)) < 1e-6:
                raise InputError(f", line {line}: {key} cannot be inverted.")
            return padded

        projection = matrix("P2", 4)[:3]
        size = image_size or _likely_image_size(projection)
        return Calibration(projection, matrix("R0_rect", 3) @ matrix("Tr_velo_to_cam", 4), size)

    def camera(self, image: str = "") -> Camera:
        return Camera(self.projection @ self.camera_from_lidar, self.image_size, image)

    def lidar_boxes(self, objects: KittiObjects) -> np.ndarray:
        """-> (M, 7)."""
        boxes = objects.upright_boxes()
        boxes[:, :3] = transform(
            objects.camera_boxes[:, 3:6], np.linalg.inv(self.camera_from_lidar)
        )
        turn, sense, up = self._mount
        boxes[:, 2] += up * boxes[:, 5] / 2
        boxes[:, 6] = wrap_angle(turn + sense * boxes[:, 6])
        return boxes

    def camera_objects(
        self, boxes: np.ndarray, names: Sequence[str], scores: np.ndarray
    ) -> KittiObjects:
        """(M, 7) LiDAR boxes as rows of a file. Those outside the image get a truncation of 1."""
        boxes = boxes.astype(np.float64)
        turn, sense, up = self._mount
        bottom = transform(boxes[:, :3] - boxes[:, 5:6] * [0, 0, up / 2], self.camera_from_lidar)
        rotation = wrap_angle(sense * (turn - boxes[:, 6]) - math.pi / 2)
        camera_boxes = np.column_stack([boxes[:, [5, 4, 3]], bottom, rotation])
        whole = self._image_boxes(camera_boxes)
        clipped = whole.clip(0, np.tile(self.image_size, 2))
        shown, area = ((b[:, 2:] - b[:, :2]).prod(1) for b in (clipped, whole))
        truncation = np.where(bottom[:, 2] > 0, 1 - shown / area.clip(1e-9), 1)
        alpha = wrap_angle(rotation - np.arctan2(bottom[:, 0], bottom[:, 2]))
        occlusion = np.full(len(boxes), -1.0)
        return KittiObjects(
            np.array(names, str), truncation, occlusion, alpha, clipped, camera_boxes, scores
        )

    def shows(self, objects: KittiObjects) -> np.ndarray:
        """(M,) whether some part of each box falls in the image."""
        clipped = self._image_boxes(objects.camera_boxes).clip(0, np.tile(self.image_size, 2))
        depths = footprint_corners(objects.upright_boxes())[..., 0]
        return (clipped[:, 2:] > clipped[:, :2]).all(1) & (depths.max(1) > 0)

    @cached_property
    def _mount(self) -> tuple[float, float, float]:
        """The yaw at which the camera looks; -1 if the LiDAR's yaw runs the other way; and -1 if
        its z points down."""
        (a, b, _), (*_, down), (c, d, lean) = self.camera_from_lidar[:3, :3].tolist()
        sense = math.copysign(1, a * d - b * c)
        ignored = _IGNORED_TURNS.get(round(self.projection[0, 0], 4), 0) if lean else 0
        return round(math.atan2(sense * a, -sense * b) - ignored, 9), sense, math.copysign(1, -down)

    def _image_boxes(self, camera_boxes: np.ndarray) -> np.ndarray:
        forward, left = np.moveaxis(
            np.tile(footprint_corners(_upright(camera_boxes)), (1, 2, 1)), 2, 0
        )
        down = camera_boxes[:, 4:5] - camera_boxes[:, :1] * np.repeat([0, 1], 4)
        corners = np.stack([-left, down, forward.clip(_NEAREST_DEPTH)], 2).reshape(-1, 3)
        projected = transform(corners, self.projection)
        pixels = (projected[:, :2] / projected[:, 2:]).reshape(-1, 8, 2)
        return np.column_stack([pixels.min(1), pixels.max(1)])


def read_road_plane(path: Path, calibration: Calibration) -> np.ndarray:
    """-> (4,) the plane in the LiDAR frame."""
    line, words = (read_rows(path) or [(1, [])])[-1]
    if len(words) != 4:
        raise InputError(f"{path}, line {line}: a road plane is 4 numbers, not {len(words)}.")
    plane = np.array(_numbers(words, path, line)) @ calibration.camera_from_lidar
    if abs(plane[2]) <= np.abs(plane[:2]).max():
        raise InputError(f"{path}, line {line}: this plane is not level enough to be a road.")
    return plane


def _likely_image_size(projection: np.ndarray) -> tuple[int, int]:
    """With no image at hand: KITTI's own, or else one centred on the principal point."""
    width, height = 2 * projection[:2, 2]
    if abs(width - _USUAL_IMAGE_SIZE[0]) < 60 and abs(height - _USUAL_IMAGE_SIZE[1]) < 40:
        return _IMAGE_SIZES.get(round(projection[0, 0], 4), _USUAL_IMAGE_SIZE)
    return round(width), round(height)


def _upright(camera_boxes: np.ndarray) -> np.ndarray:
    height, width, length, x, y, z, rotation = camera_boxes.T
    yaw = wrap_angle(-rotation - math.pi / 2)
    return np.column_stack([z, -x, height / 2 - y, length, width, height, yaw])


def _numbers(words: Sequence[str], path: Path | str, line: int) -> list[float]:
    numbers = []
    for word in words:
        try:
            numbers.append(float(word))
        except ValueError:
            numbers.append(math.nan)
        if not math.isfinite(numbers[-1]):
            raise InputError(f"{path}, line {line}: {word} is not a number written like -1.25.")
    return numbers
