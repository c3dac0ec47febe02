"""mmdetection3d 1.4.0, with the configs that it ships."""

import time
from pathlib import Path

import mmdet3d
import numpy as np
import torch
from mmdet3d.registry import MODELS
from mmdet3d.structures import Det3DDataSample, LiDARInstance3DBoxes
from mmdet3d.utils import register_all_modules
from mmengine import Config, ConfigDict
from mmengine.logging import MessageHub
from mmengine.optim import build_optim_wrapper
from mmengine.structures import InstanceData
from serve import peak_gigabytes, serve

CONFIGS = Path(mmdet3d.__file__).parent / ".mim/configs"
KITTI = CONFIGS / "pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-3class.py"
KITTI_CAR = CONFIGS / "pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-car.py"
CENTER = CONFIGS / "centerpoint/centerpoint_pillar02_second_secfpn_8xb4-cyclic-20e_nus-3d.py"


def train(weights, batches, with_targets=False):
    """An optimiser step per batch -> the losses, the seconds and the first batch's targets."""
    config = Config.fromfile(KITTI)
    model = MODELS.build(config.model)
    model.load_state_dict(torch.load(weights, weights_only=True)["state_dict"])
    optimiser = build_optim_wrapper(model.train(), config.optim_wrapper)
    targets = _anchor_targets(model.bbox_head, batches[0]) if with_targets else None
    losses, seconds = [], []
    for batch in batches:
        data = _inputs(batch)
        start = time.perf_counter()
        terms = model.train_step(data, optimiser)
        seconds.append(time.perf_counter() - start)
        losses.append({name: float(value) for name, value in terms.items()})
    figures = {"losses": losses, "seconds": seconds, "gigabytes": peak_gigabytes()}
    return figures | {"targets": targets}


def save_own_checkpoint(path, points):
    """A random two-layer car network, saved as mmengine's runner does -> its boxes on `points`."""
    config = Config.fromfile(KITTI_CAR)
    config.model.voxel_encoder.update(feat_channels=[32, 64], legacy=False)
    config.model.test_cfg.update(score_thr=0.0, nms_pre=40)
    torch.manual_seed(0)
    model = MODELS.build(config.model)
    model.bbox_head.conv_reg.weight.data *= 0.05  # for boxes of a sane size
    data = model.data_preprocessor(_inputs([{"points": points}]))
    for module in model.modules():
        module.momentum = 1.0  # so that one pass gives BatchNorm real statistics
    hub = MessageHub.get_current_instance()
    hub.update_scalar("train/loss", 1.0)
    with torch.no_grad():
        model.train()(**data, mode="tensor")
        found = model.eval()(**data, mode="predict")[0].pred_instances_3d
    meta = {"cfg": config.pretty_text, "dataset_meta": {"classes": ["Car"]}}
    torch.save(
        {"meta": meta, "state_dict": model.state_dict(), "message_hub": hub.state_dict()}, path
    )
    return _detections(found)


def center_head(features, frames, nms):
    """A random CenterHead on (B, 384, 128, 128) features -> weights, targets, losses and boxes."""
    model = Config.fromfile(CENTER).model
    test = ConfigDict(model.test_cfg.pts, nms_type=nms)
    torch.manual_seed(0)
    head = MODELS.build({**model.pts_bbox_head, "train_cfg": model.train_cfg.pts, "test_cfg": test})
    weights = {name: tensor.numpy().copy() for name, tensor in head.state_dict().items()}
    instances = [_instances(frame, 9) for frame in frames]
    with torch.no_grad():
        outputs = head.train()([torch.from_numpy(features)])
        metas = [{"box_type_3d": LiDARInstance3DBoxes}] * len(frames)
        found = head.predict_by_feat(outputs, metas)
        heatmaps, values, cells, masks = head.get_targets(instances)
        losses = head.loss_by_feat(outputs, instances)
    return {
        "weights": weights,
        "heatmaps": torch.cat(heatmaps, 1).numpy(),
        "values": np.concatenate([v[m > 0].numpy() for v, m in zip(values, masks, strict=True)]),
        "cells": np.concatenate([c[m > 0].numpy() for c, m in zip(cells, masks, strict=True)]),
        "losses": {name: float(value) for name, value in losses.items()},
        "found": [_detections(each) for each in found],
    }


def _instances(frame, width):
    boxes = np.column_stack([frame["boxes"], frame["velocity"]])[:, :width]
    return InstanceData(
        bboxes_3d=LiDARInstance3DBoxes(boxes, box_dim=width, origin=(0.5, 0.5, 0.5)),
        labels_3d=torch.from_numpy(frame["labels"]),
    )


def _inputs(frames):
    samples = [Det3DDataSample(metainfo={"box_type_3d": LiDARInstance3DBoxes}) for _ in frames]
    for sample, frame in zip(samples, frames, strict=True):
        if "boxes" in frame:
            sample.gt_instances_3d = _instances(frame, 7)
    return {
        "inputs": {"points": [torch.from_numpy(f["points"]) for f in frames]},
        "data_samples": samples,
    }


def _detections(found):
    boxes = torch.cat([found.bboxes_3d.gravity_center, found.bboxes_3d.tensor[:, 3:]], 1)
    return {
        "boxes": boxes.numpy(),
        "scores": found.scores_3d.numpy(),
        "labels": found.labels_3d.numpy(),
    }


def _anchor_targets(head, frames):
    metas = [{} for _ in frames]
    anchors = head.get_anchors([(248, 216)], metas, device="cpu")
    instances = [_instances(frame, 7) for frame in frames]
    targets = head.anchor_target_3d(
        anchors, instances, metas, num_classes=3, label_channels=3, sampling=False
    )
    labels, weights, residuals, _, bins = (t[0].flatten(0, 1).numpy() for t in targets[:5])
    positives = np.flatnonzero(labels < 3)
    return {
        "positives": positives,
        "ignored": np.flatnonzero(weights == 0),
        "labels": labels[positives],
        "residuals": residuals[positives],
        "bins": bins[positives],
    }


if __name__ == "__main__":
    register_all_modules()
    serve(globals())
