"""mmdetection3d's CenterHead."""

import math
from dataclasses import replace

from pillars.blueprint import Part
from pillars.errors import InputError
from pillars.grid import Grid
from pillars.heads import CenterHead
from pillars.interop.facts import Classes, grouped, read_norm
from pillars.interop.sections import Section
from pillars.interop.tensors import TOWER_EPS, Translation

_TOWERS = {"offset": "reg", "z": "height", "size": "dim", "heading": "rot", "velocity": "vel"}


def read_center(
    head: Section,
    name: str,
    test: Section,
    grid: Grid,
    stride: int,
    classes: Classes,
    tensors: Translation,
) -> tuple[Part, Classes]:
    separate, coder = head.section("separate_head"), head.section("bbox_coder")
    separate.kind("type", "SeparateHead")
    if separate.get("final_kernel", 1) != 3:
        raise separate.unsupported("final_kernel", "it must be 3")
    if separate.get("head_conv", 64) != (channels := head.get("share_conv_channel", 64)):
        raise head.unsupported("share_conv_channel", "it must equal separate_head.head_conv")
    separate.ignore("init_bias", "in_channels", "heads", "num_cls")
    head.expect(num_heatmap_convs=2, norm_bbox=True, bias="auto", conv_cfg={"type": "Conv2d"})
    head.ignore("loss_cls")
    coder.kind("type", "CenterPointBBoxCoder")
    coder.expect(out_size_factor=stride)
    coder.ignore("code_size")
    for key, value in (("pc_range", grid.range[:2]), ("voxel_size", (grid.pillar_size,) * 2)):
        if tuple(coder[key][:2]) != value:
            raise coder.unsupported(key, "it must be the voxel layer's")

    common = head.section("common_heads")
    towers = {
        ours: theirs for ours, theirs in _TOWERS.items() if theirs != "vel" or "vel" in common
    }
    for theirs in towers.values():
        if common[theirs][1] != 2:
            raise common.unsupported(theirs, "each output must have 2 convolutions")
    # A task takes the next few of the dataset's classes, whatever it calls them.
    counts = [len(task["class_names"]) for task in head["tasks"]]
    if sum(counts) != len(classes):
        raise InputError(f"its head has {sum(counts)} classes, but it names {len(classes)}.")
    tasks = [task for task, count in enumerate(counts) for _ in range(count)]
    names = [each.name for each in classes]
    starts = [sum(counts[:task]) for task in range(len(counts))]
    classes = grouped(classes, [names[s : s + n] for s, n in zip(starts, counts, strict=True)])

    shared = f"{name}.shared_conv.conv", f"{name}.shared_conv.bn"
    tensors.unit("head.shared", [shared], read_norm(head, TOWER_EPS) - TOWER_EPS)
    eps_change = read_norm(separate, TOWER_EPS) - TOWER_EPS
    for task in range(len(counts)):
        ours, theirs = f"head.branches.{task}", f"{name}.task_heads.{task}"
        units = [
            (f"{theirs}.{t}.0.conv", f"{theirs}.{t}.0.bn") for t in ("heatmap", *towers.values())
        ]
        tensors.unit(f"{ours}.heatmap.0", units[:1], eps_change)
        tensors.output([f"{ours}.heatmap.1"], f"{theirs}.heatmap.1", linear=False)
        tensors.unit(f"{ours}.hidden", units[1:], eps_change)
        for final, tower in towers.items():
            tensors.output([f"{ours}.finals.{final}"], f"{theirs}.{tower}.1")

    nms = {
        "kind": "circle",
        "score_threshold": coder.get("score_threshold", 0),
        "candidates": coder.get("max_num", 100),
        "max_boxes": test["post_max_size"],
        "across_classes": True,
        "bounds": coder["post_center_range"],
    }
    if test.kind("nms_type", "circle", "rotate") == "circle":  # its "radii" are squared
        radii = [math.sqrt(test["min_radius"][task]) for task in tasks]
        classes = [replace(each, radius=r) for each, r in zip(classes, radii, strict=True)]
    else:
        if test.get("post_center_limit_range") not in (None, [], nms["bounds"]):
            raise test.unsupported("post_center_limit_range", "it must be the box coder's")
        nms |= {
            "kind": "rotated",
            "iou": test["nms_thr"],
            "score_threshold": max(nms["score_threshold"], test["score_threshold"]),
            "candidates": min(nms["candidates"], test["pre_max_size"]),
        }
    arguments = {"velocity": "velocity" in towers, "channels": channels, "rectify": 0, "nms": nms}
    return Part(CenterHead, arguments), classes
