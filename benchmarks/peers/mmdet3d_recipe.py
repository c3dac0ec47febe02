"""mmdetection3d's KITTI recipe from scratch: its initial weights, augmentation and loop."""

import tempfile
import time
from contextlib import contextmanager

import numpy as np
import torch
from mmdet3d.registry import MODELS
from mmdet3d.structures import LiDARInstance3DBoxes
from mmdet3d.structures.ops.box_np_ops import points_in_rbbox
from mmdet3d_frames import KITTI, detections_of, inputs_of, instances_of
from mmengine import Config, dump
from mmengine.dataset import Compose, pseudo_collate
from mmengine.optim import build_optim_wrapper
from mmengine.runner import set_random_seed
from torch.optim.lr_scheduler import OneCycleLR


def initial_weights(path):
    """Save the KITTI network as its runner starts it."""
    config = Config.fromfile(KITTI)
    meta = {"cfg": config.pretty_text, "dataset_meta": {"classes": config.class_names}}
    torch.save({"meta": meta, "state_dict": _fresh_model(config, seed=0).state_dict()}, path)


def load_and_augment(frames, epochs):
    """-> the seconds for each frame."""
    seconds = []
    with _training_frames(Config.fromfile(KITTI), frames) as load:
        for number in list(range(len(frames))) * epochs:
            start = time.perf_counter()
            load(number)
            seconds.append(time.perf_counter() - start)
    return seconds


def augmented(frames, epochs):
    """-> the frames as its network gets them."""
    set_random_seed(0)
    with _training_frames(Config.fromfile(KITTI), frames) as load:
        return [_plain(load(number)) for number in list(range(len(frames))) * epochs]


def fit(frames, clouds, network, seed, epochs, batch_size):
    """Train a smaller KITTI network, as `_reduced` takes it -> its boxes on `clouds`.

    The schedule is that of `dataset=kitti`: one cycle to 0.003, with gradients clipped at 10.
    """
    config = _reduced(**network)
    model, steps = _fresh_model(config, seed), len(frames) // batch_size
    config.optim_wrapper.clip_grad.max_norm = 10
    optimiser = build_optim_wrapper(model, config.optim_wrapper)
    scheduler = OneCycleLR(optimiser.optimizer, 0.003, epochs * steps, pct_start=0.4, div_factor=10)
    with _training_frames(config, frames) as load:
        for _ in range(epochs):
            for numbers in torch.randperm(len(frames)).view(steps, batch_size).tolist():
                model.train_step(pseudo_collate([*map(load, numbers)]), optimiser)
                scheduler.step()
    with torch.no_grad():
        results = (model.eval().test_step(inputs_of([{"points": points}])) for points in clouds)
        return [detections_of(result[0].pred_instances_3d) for result in results]


def _fresh_model(config, seed):
    set_random_seed(seed)
    model = MODELS.build(config.model)
    model.init_weights()
    return model


def _reduced(extent, pillar_size, max_points, width, channels, layers, output_channels):
    """The shipped config, with another grid and narrower layers."""
    config = Config.fromfile(KITTI)
    model, cell = config.model, {"voxel_size": [pillar_size, pillar_size, 4]}
    for step in config.train_pipeline:
        if "point_cloud_range" in step:
            step.point_cloud_range = extent
    model.data_preprocessor.voxel_layer.update(
        cell, point_cloud_range=extent, max_num_points=max_points
    )
    model.voxel_encoder.update(cell, point_cloud_range=extent, feat_channels=[width])
    shape = [round((extent[axis + 3] - extent[axis]) / pillar_size) for axis in (1, 0)]
    model.middle_encoder.update(in_channels=width, output_shape=shape)
    model.backbone.update(
        in_channels=width, out_channels=channels, layer_nums=[count - 1 for count in layers]
    )
    model.neck.update(in_channels=channels, out_channels=[output_channels] * 3)
    model.bbox_head.update(in_channels=3 * output_channels, feat_channels=3 * output_channels)
    anchors = model.bbox_head.anchor_generator
    anchors.ranges = [[*extent[:2], own[2], *extent[3:5], own[2]] for own in anchors.ranges]
    return config


@contextmanager
def _training_frames(config, frames):
    """Its training pipeline, without road planes, as a function of a frame's number."""
    np.long = np.int64
    with tempfile.TemporaryDirectory() as folder:
        paste = next(step for step in config.train_pipeline if step["type"] == "ObjectSample")
        paste.update(use_ground_plane=False)
        paste.db_sampler.update(data_root=folder, info_path=f"{folder}/database.pkl")
        dump(_write_files(frames, paste.db_sampler.classes, folder), paste.db_sampler.info_path)
        pipeline = Compose(config.train_pipeline)

        def load(number):
            own = instances_of(frames[number], 7)
            return pipeline(
                {
                    "lidar_points": {"lidar_path": f"{folder}/{number}.bin"},
                    "ann_info": {
                        "gt_bboxes_3d": own.bboxes_3d,
                        "gt_labels_3d": own.labels_3d.numpy(),
                    },
                    "box_type_3d": LiDARInstance3DBoxes,
                }
            )

        yield load


def _write_files(frames, classes, folder):
    """The clouds, and the points of each object -> the database of those objects."""
    database = {name: [] for name in classes}
    for number, frame in enumerate(frames):
        frame["points"].tofile(f"{folder}/{number}.bin")
        boxes = instances_of(frame, 7).bboxes_3d.tensor.numpy()
        columns = (
            boxes,
            frame["labels"],
            frame["pasteable"],
            points_in_rbbox(frame["points"], boxes).T,
        )
        for box, label, pasteable, inside in zip(*columns, strict=True):
            name = classes[label]
            path = f"{name}{len(database[name])}.bin"
            (frame["points"][inside] - np.pad(box[:3], (0, 1))).tofile(f"{folder}/{path}")
            facts = {"box3d_lidar": box, "num_points_in_gt": inside.sum()}
            database[name].append(
                {"name": name, "path": path, "difficulty": int(pasteable) - 1, **facts}
            )
    return database


def _plain(packed):
    own = packed["data_samples"].gt_instances_3d
    boxes = torch.cat([own.bboxes_3d.gravity_center, own.bboxes_3d.tensor[:, 3:]], 1)
    points = packed["inputs"]["points"]
    return {"points": points.numpy(), "boxes": boxes.numpy(), "labels": own.labels_3d.numpy()}
