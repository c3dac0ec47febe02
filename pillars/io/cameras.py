"""The cameras beside a point file, in the layouts of KITTI and SUSTechPOINTS."""

from pathlib import Path

import msgspec
import numpy as np
from PIL import Image, UnidentifiedImageError

from pillars.errors import InputError, reported_as
from pillars.geometry.camera import Camera
from pillars.io.files import with_any_suffix
from pillars.io.kitti import Calibration


class _SustechCalibration(msgspec.Struct):
    """Matrices, row by row."""

    extrinsic: list[float]
    intrinsic: list[float]
    rect: list[float] | None = None


def cameras_beside(point_file: Path) -> list[Camera]:
    """Those with both a calibration and a photo of this frame. `image` is the photo's full path."""
    root, frame, projections = point_file.absolute().parent.parent, point_file.stem, {}
    path = root / "calib" / f"{frame}.txt"
    if (photo := photo_of(root / "image_2", frame)) and path.is_file():
        projections[photo] = Calibration.read(path).camera().image_from_lidar
    for path in sorted(root.glob("calib/camera/*.json")):
        if photo := photo_of(root / "camera" / path.stem, frame):
            projections[photo] = _sustech_projection(path)
    return [Camera(matrix, image_size(photo), str(photo)) for photo, matrix in projections.items()]


def image_size(photo: Path) -> tuple[int, int]:
    """Width and height, from its header."""
    errors = UnidentifiedImageError, Image.DecompressionBombError
    with (
        reported_as(f"{photo} is not an image", *errors, remedy="Copy it again, or remove it."),
        Image.open(photo) as image,
    ):
        return image.size


def photo_of(folder: Path, frame: str) -> Path | None:
    suffixes = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".PNG", ".JPG", ".JPEG")
    return with_any_suffix(folder, frame, suffixes)


def _sustech_projection(path: Path) -> np.ndarray:
    try:
        stored = msgspec.json.decode(path.read_text("utf-8-sig"), type=_SustechCalibration)
        rectify = np.reshape(stored.rect or np.eye(4), (4, 4))
        pose = rectify @ np.reshape(stored.extrinsic, (4, 4))
        intrinsic = np.reshape(stored.intrinsic, (3, -1))
        return intrinsic @ pose[: max(intrinsic.shape)]
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(
            f"{path} must hold a 4 by 4 `extrinsic` and a 3 by 3 `intrinsic`, each flat: {error}"
        ) from None
