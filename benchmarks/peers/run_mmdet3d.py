"""mmdetection3d 1.4.0, with the configs that it ships."""

import re
import time
from functools import partial

import numpy as np
import torch
from mmcv.ops import DynamicScatter
from mmdet3d.registry import MODELS
from mmdet3d.structures import LiDARInstance3DBoxes
from mmdet3d.utils import register_all_modules
from mmdet3d_frames import CONFIGS, KITTI, detections_of, inputs_of, instances_of
from mmdet3d_recipe import augmented, fit, initial_weights, load_and_augment  # noqa: F401
from mmengine import Config, ConfigDict
from mmengine.logging import MessageHub
from mmengine.optim import build_optim_wrapper
from serve import peak_gigabytes, serve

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
        data = inputs_of(batch)
        start = time.perf_counter()
        terms = model.train_step(data, optimiser)
        seconds.append(time.perf_counter() - start)
        losses.append({name: float(value) for name, value in terms.items()})
    figures = {"losses": losses, "seconds": seconds, "gigabytes": peak_gigabytes()}
    return figures | {"targets": targets}


def random_checkpoints(jobs):
    """For each job, see `_random_checkpoint`. One process serves all, since it is slow to start."""
    return [_random_checkpoint(**job) for job in jobs]


def _random_checkpoint(name, changes, path, points):
    """A shipped config with `changes`, seeded random weights and BatchNorm fitted to `points`,
    saved as mmengine's runner does -> its boxes on `points`."""
    config = Config.fromfile(next(CONFIGS.glob(f"*/{name}.py")))
    config.merge_from_dict(changes)
    meta = {"cfg": config.pretty_text, "dataset_meta": {"classes": config.class_names}}
    torch.manual_seed(0)
    model = MODELS.build(config.model)
    head = getattr(model, "pts_bbox_head", None) or model.bbox_head
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
                module.momentum = 1.0  # so that one pass gives it real statistics
                module.weight.uniform_(0.5, 1.5)
                module.bias.normal_(0, 0.2)
            elif isinstance(module, DynamicScatter):
                module.forward = partial(_dynamic_scatter, module.average_points)
        for key, tensor in head.named_parameters():
            if re.search(r"conv_(reg|cls)\.weight|(dim|heatmap)\.1\.weight", key):
                tensor *= 0.2  # for boxes of a sane size, and scores short of 1
        for training in (True, False):
            data = model.eval().data_preprocessor(inputs_of([{"points": points}]))
            found = model.train(training)(**data, mode="predict")[0].pred_instances_3d
    hub = MessageHub.get_current_instance()
    hub.update_scalar("train/loss", 1.0)
    content = {"meta": meta, "state_dict": model.state_dict(), "message_hub": hub.state_dict()}
    torch.save(content, path)
    return detections_of(found)


def _dynamic_scatter(average, rows, cells):
    """Stands in for mmcv's DynamicScatter, which needs CUDA."""
    inside = (cells >= 0).all(1)
    occupied, index = cells[inside].unique(dim=0, return_inverse=True)
    index = index[:, None].expand(-1, rows.shape[1])
    pooled = rows.new_zeros(len(occupied), rows.shape[1])
    how = "mean" if average else "amax"
    return pooled.scatter_reduce(0, index, rows[inside], how, include_self=False), occupied


def detect(weights, clouds, center=False):
    """The KITTI network, or the nuScenes one with a center head -> its boxes and its seconds, for
    each cloud."""
    model = MODELS.build(Config.fromfile(CENTER if center else KITTI).model).eval()
    model.load_state_dict(torch.load(weights)["state_dict"])
    found, seconds = [], []
    with torch.no_grad():
        for points in clouds:
            start = time.perf_counter()
            result = model.test_step(inputs_of([{"points": points}]))
            seconds.append(time.perf_counter() - start)
            found.append(detections_of(result[0].pred_instances_3d))
    return {"found": found, "seconds": seconds}


def center_head(features, frames, nms):
    """A random CenterHead on (B, 384, 128, 128) features -> weights, targets, losses and boxes."""
    model = Config.fromfile(CENTER).model
    test = ConfigDict(model.test_cfg.pts, nms_type=nms)
    torch.manual_seed(0)
    head = MODELS.build({**model.pts_bbox_head, "train_cfg": model.train_cfg.pts, "test_cfg": test})
    weights = {name: tensor.numpy().copy() for name, tensor in head.state_dict().items()}
    instances = [instances_of(frame, 9) for frame in frames]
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
        "found": [detections_of(each) for each in found],
    }


def _anchor_targets(head, frames):
    metas = [{} for _ in frames]
    anchors = head.get_anchors([(248, 216)], metas, device="cpu")
    instances = [instances_of(frame, 7) for frame in frames]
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
