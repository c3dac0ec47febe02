"""What Autoware's lidar_centerpoint node does around its two graphs, so that they can be checked.

It knows nothing of the model but the parameter file.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pillars.geometry.kernels import greedy_nms
from pillars.task import LAG

SLOTS, CHANNELS = 32, 32  # both are compiled into the node
NMS_RADIUS = 0.5  # metres, as the node ships; its own NMS by overlap follows
OUTPUTS = ("heatmap", "reg", "height", "dim", "rot", "vel")
_OFFSETS = ("cluster_x", "cluster_y", "cluster_z", "pillar_x", "pillar_y", "pillar_z")
FEATURES = {
    9: ("x", "y", "z", LAG, *_OFFSETS[:-1]),
    10: ("x", "y", "z", LAG, *_OFFSETS),
    11: ("x", "y", "z", "intensity", LAG, *_OFFSETS),
}


@dataclass(frozen=True)
class Node:
    parameters: Mapping[str, Any]
    encoder: Any  # sessions of ONNX Runtime
    head: Any

    def __call__(self, columns: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]:
        """(N,) columns by name -> boxes, scores, labels and velocity."""
        model = self.parameters["model_params"]
        low, high = np.array(model["point_cloud_range"], np.float32).reshape(2, 3)
        size = np.array(model["voxel_size"], np.float32)
        width, height, _ = ((high - low) / size).astype(int)
        fields = FEATURES[model["encoder_in_feature_size"]][: model["point_feature_size"]]
        points = np.stack([columns.get(name, 0 * columns["x"]) for name in fields], 1)
        points = points[((points[:, :3] >= low) & (points[:, :3] < high)).all(1)]
        places = ((points[:, :2] - low[:2]) / size[:2]).astype(int).clip(0, [width - 1, height - 1])
        cells, slots, used = _slotted(points, places[:, 1] * width + places[:, 0])
        centres = low + size * (np.stack([cells % width, cells // width, 0 * cells], 1) + 0.5)
        means = slots[..., :3].sum(1) / used.sum(1)
        offsets = [slots[..., :3] - origin[:, None] for origin in (means, centres)]
        features = np.concatenate([slots, *offsets], 2) * used
        features = features[..., : model["encoder_in_feature_size"]]
        canvas = np.zeros((1, CHANNELS, height, width), np.float32)
        if len(cells):
            (pillars,) = self.encoder.run(None, {"input_features": features.astype(np.float32)})
            canvas.reshape(CHANNELS, -1)[:, cells] = pillars[:, 0].T
        maps = self.head.run(OUTPUTS, {"spatial_features": canvas})
        return self._decode(
            [bev[0] for bev in maps], low[:2], size[:2] * model["downsample_factor"]
        )

    def _decode(
        self, maps: list[np.ndarray], low: np.ndarray, step: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        model = self.parameters["model_params"]
        least = model["detection_score_thresholds"]["min_confidence_scores"]
        scores, labels = 1 / (1 + np.exp(-maps[0].max(0).astype(float))), maps[0].argmax(0)
        y, x = np.nonzero(scores >= np.array([least[n][0] for n in model["class_names"]])[labels])
        scores, labels = scores[y, x], labels[y, x]
        offset, z, sizes, (sin, cos), velocity = (bev[:, y, x] for bev in maps[1:])
        width, length, height = np.exp(sizes)
        centres = low + step * (np.stack([x, y]) + offset).T
        boxes = np.column_stack(
            [centres, z[0], length, width, height, -np.arctan2(sin, cos) - np.pi / 2]
        )
        kept = greedy_nms(boxes, np.argsort(-scores, kind="stable"), NMS_RADIUS, True)
        return boxes[kept], scores[kept], labels[kept], velocity.T[kept]


def _slotted(points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """-> the (V,) occupied cells, their first (V, 32, D) points, and (V, 32, 1) which are real."""
    order = np.argsort(cells, kind="stable")
    occupied, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    used = np.arange(SLOTS) < counts[:, None]
    slots = points[order[(starts[:, None] + np.arange(SLOTS)) * used]] * used[..., None]
    return occupied, slots, used[..., None]
