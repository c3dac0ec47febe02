"""The vehicle's sensors, and the rows of nuScenes' tables that describe them."""

import hashlib
import math
from itertools import pairwise
from typing import Any

import numpy as np

from pillars.geometry.poses import yaw_quaternions
from pillars.io import nuscenes
from pillars.simulation.camera import facing, intrinsics

CATEGORIES = {name: group[0] for name, group in nuscenes.CATEGORIES.items()}
CATEGORIES["bicycle_rack"] = nuscenes.BICYCLE_RACK
# As on the real vehicle, the LiDAR's x axis points to the right, and it is slightly tilted.
MOUNT = {"translation": [0.94, 0.0, 1.84], "rotation": [0.70710, -0.002, 0.003, -0.70710]}
IMAGE_SIZE = (192, 108)
CAMERAS = {
    f"CAM_{name}": {
        "translation": [0.94, 0.0, 1.55],
        "rotation": facing(math.radians(-60 * number)).tolist(),
        "camera_intrinsic": intrinsics(IMAGE_SIZE, 70).tolist(),
    }
    for number, name in enumerate(
        ["FRONT", "FRONT_RIGHT", "BACK_RIGHT", "BACK", "BACK_LEFT", "FRONT_LEFT"]
    )
}
_TABLES = ("scene", "sample", "sample_data", "ego_pose", "instance", "sample_annotation")
Tables = dict[str, list[dict[str, Any]]]


def fixed_tables() -> Tables:
    def named(names: Any) -> list[dict[str, Any]]:
        return [{"token": token(name), "name": name, "description": ""} for name in names]

    log = dict.fromkeys(["logfile", "vehicle", "date_captured", "location"], "simulated")
    mount = {"token": token("mount"), "sensor_token": token("lidar"), "camera_intrinsic": []}
    blank_map = {"category": "semantic_prior", "filename": "maps/blank.png"}
    return {name: [] for name in _TABLES} | {
        "category": named(CATEGORIES.values()),
        "attribute": named(nuscenes.ATTRIBUTES[1:]),
        "visibility": [{"token": "4", "level": "v80-100", "description": ""}],
        "sensor": [
            {"token": token("lidar"), "channel": "LIDAR_TOP", "modality": "lidar"},
            *({"token": token(name), "channel": name, "modality": "camera"} for name in CAMERAS),
        ],
        "calibrated_sensor": [
            {**mount, **MOUNT},
            *(
                {"token": token("mount", name), "sensor_token": token(name), **placed}
                for name, placed in CAMERAS.items()
            ),
        ],
        "log": [{"token": token("log"), **log}],
        "map": [{"token": token("map"), "log_tokens": [token("log")], **blank_map}],
    }


def token(*parts: Any) -> str:
    return hashlib.sha256(repr([str(part) for part in parts]).encode()).hexdigest()[:32]


def placement(position: np.ndarray, yaw: float) -> dict[str, Any]:
    return {"translation": position.tolist(), "rotation": yaw_quaternions(yaw).tolist()}


def linked(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    rows[0]["prev"] = rows[-1]["next"] = ""
    for earlier, later in pairwise(rows):
        earlier["next"], later["prev"] = later["token"], earlier["token"]
    return rows


def span(noun: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    ends = {f"first_{noun}token": rows[0]["token"], f"last_{noun}token": rows[-1]["token"]}
    return {f"nbr_{noun}s": len(rows), **ends}
