"""Published models by name: fetched from their publisher, imported once, and cached."""

import hashlib
import os
import re
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import torch.hub
from filelock import FileLock

from pillars.console import say
from pillars.errors import InputError, suggestion
from pillars.interop.foreign import import_checkpoint
from pillars.io.files import PathLike, cache_folder

_MMDETECTION3D = "https://download.openmmlab.com/mmdetection3d/v1.0.0_models"
_IMPORT_VERSION = 1  # raise it when the importer writes something new, to import again


@dataclass(frozen=True)
class Published:
    url: str  # its file's name ends in the start of its SHA-256
    source: str
    score: str  # as the source quotes it
    licence: str

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def hash_prefix(self) -> str:
        return Path(self.file_name).stem.rpartition("-")[2]


def _mmdetection3d(method: str, config: str, stamp: str, *facts: str) -> Published:
    source, score, dataset = facts
    return Published(
        f"{_MMDETECTION3D}/{method}/{config}/{config}_{stamp}.pth",
        f"mmdetection3d's {source}",
        score,
        f"Apache-2.0; trained on {dataset}",
    )


_KITTI, _NUSCENES = "KITTI (CC BY-NC-SA 3.0)", "nuScenes (CC BY-NC-SA 4.0)"
MODELS = {
    "kitti": _mmdetection3d(
        "pointpillars",
        "hv_pointpillars_secfpn_6x8_160e_kitti-3d-3class",
        "20220301_150306-37dc2420",
        "PointPillars for Car, Pedestrian and Cyclist",
        "KITTI val, mean AP 64.07",
        _KITTI,
    ),
    "kitti_car": _mmdetection3d(
        "pointpillars",
        "hv_pointpillars_secfpn_6x8_160e_kitti-3d-car",
        "20220331_134606-d42d15ed",
        "PointPillars for Car",
        "KITTI val, AP 77.6",
        _KITTI,
    ),
    "nuscenes": _mmdetection3d(
        "centerpoint",
        "centerpoint_02pillar_second_secfpn_circlenms_4x8_cyclic_20e_nus",
        "20220811_031844-191a3822",
        "CenterPoint-Pillar for the ten nuScenes classes",
        "nuScenes val, mAP 48.70, NDS 59.62",
        _NUSCENES,
    ),
}


def checkpoint_path(name: PathLike, cache: str | None = None) -> Path:
    """A checkpoint's file. A published model's name stands for one, unless a file has that name."""
    path = Path(name).expanduser()
    if not isinstance(name, str) or path.is_file():
        return path
    if (model := MODELS.get(name.lower())) is None:
        if re.fullmatch(r"[\w-]+", name) and not path.exists():
            raise InputError(
                f"{name} is neither a file nor a published model. {suggestion(name, MODELS)}"
            )
        return path
    folder = cache_folder(cache or os.environ.get("PILLARS_CACHE")) / "models"
    imported = folder / f"{name.lower()}-{model.hash_prefix}-{_IMPORT_VERSION}.ckpt"
    if not imported.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not imported.is_file():
                import_checkpoint(_fetched(model, folder), None, imported).save()
    return imported


def _fetched(model: Published, folder: Path) -> Path:
    path = folder / model.file_name
    if not path.is_file():
        say(f"Fetching {model.source} from {model.url}\nLicence: {model.licence}")
        try:
            torch.hub.download_url_to_file(model.url, str(path), model.hash_prefix)
        except (HTTPException, OSError, RuntimeError) as error:  # the last is for a wrong hash
            raise InputError(
                f"{model.url} could not be fetched ({error}). Try again, or download it elsewhere"
                f" and put it at {path}"
            ) from None
    with path.open("rb") as file:
        if not hashlib.file_digest(file, "sha256").hexdigest().startswith(model.hash_prefix):
            raise InputError(
                f"{path} is not the published file: its SHA-256 does not start with"
                f" {model.hash_prefix}. Download it again, or convert it with `pillars import`."
            )
    return path
