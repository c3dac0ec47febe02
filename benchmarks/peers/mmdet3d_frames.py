"""Plain frames as mmdetection3d takes them, and its boxes as plain arrays."""

from pathlib import Path

import mmdet3d
import numpy as np
import torch
from mmdet3d.structures import Det3DDataSample, LiDARInstance3DBoxes
from mmengine.structures import InstanceData

CONFIGS = Path(mmdet3d.__file__).parent / ".mim/configs"
KITTI = CONFIGS / "pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-3class.py"


def instances_of(frame, width):
    boxes = np.column_stack([frame["boxes"], frame["velocity"]])[:, :width]
    return InstanceData(
        bboxes_3d=LiDARInstance3DBoxes(boxes, box_dim=width, origin=(0.5, 0.5, 0.5)),
        labels_3d=torch.from_numpy(frame["labels"]),
    )


def inputs_of(frames):
    samples = [Det3DDataSample(metainfo={"box_type_3d": LiDARInstance3DBoxes}) for _ in frames]
    for sample, frame in zip(samples, frames, strict=True):
        if "boxes" in frame:
            sample.gt_instances_3d = instances_of(frame, 7)
    return {
        "inputs": {"points": [torch.from_numpy(f["points"]) for f in frames]},
        "data_samples": samples,
    }


def detections_of(found):
    boxes = torch.cat([found.bboxes_3d.gravity_center, found.bboxes_3d.tensor[:, 3:]], 1)
    return {
        "boxes": boxes.numpy(),
        "scores": found.scores_3d.numpy(),
        "labels": found.labels_3d.numpy(),
    }
