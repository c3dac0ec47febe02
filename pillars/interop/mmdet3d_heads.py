"""mmdetection3d's head, and the settings of its Anchor3DHead."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pillars.blueprint import Part
from pillars.grid import Grid
from pillars.heads import AnchorHead
from pillars.interop.facts import Classes
from pillars.interop.mmdet3d_center import read_center
from pillars.interop.sections import Section
from pillars.interop.tensors import Translation


def read_head(
    model: Section,
    prefix: str,
    grid: Grid,
    backbone: Mapping[str, Any],
    classes: Classes,
    tensors: Translation,
) -> tuple[Part, Classes]:
    head = model.section(name := f"{prefix}bbox_head")
    head.ignore("in_channels", "init_cfg", "loss_bbox", "train_cfg", "test_cfg")
    test, train = Section(model["test_cfg"], "model.test_cfg."), model.get("train_cfg", {})
    if prefix:
        test, train = test.section("pts"), train.get("pts") or {}
    if head.kind("type", "Anchor3DHead", "CenterHead") == "CenterHead":
        return read_center(head, name, test, grid, backbone["output_stride"], classes, tensors)
    return _anchor(head, name, test, train.get("assigner"), grid, classes, tensors)


def _anchor(
    head: Section,
    name: str,
    test: Section,
    assigners: Any,
    grid: Grid,
    classes: Classes,
    tensors: Translation,
) -> tuple[Part, Classes]:
    head.expect(use_direction_classifier=True, dir_limit_offset=0)
    if head["num_classes"] != len(classes):
        raise head.unsupported("num_classes", f"it names {len(classes)} classes")
    head.ignore("feat_channels", "assigner_per_size", "diff_rad_by_sin", "loss_dir")
    Section(head.get("loss_cls", {}), f"model.{name}.loss_cls.").expect(use_sigmoid=True)
    coder = head.section("bbox_coder", {"type": "DeltaXYZWLHRBBoxCoder"})
    coder.kind("type", "DeltaXYZWLHRBBoxCoder")
    if coder.get("code_size", 7) not in (7, 9):
        raise coder.unsupported("code_size", "it must be 7, or 9 with velocity")

    generator = head.section("anchor_generator")
    kind = generator.kind("type", "AlignedAnchor3DRangeGenerator", "Anchor3DRangeGenerator")
    generator.expect(align_corner=False)
    generator.ignore("reshape_out", "custom_values", "size_per_range")
    sizes, scales = generator["sizes"], generator.get("scales", [1])
    ranges = _each(generator["ranges"], len(sizes))
    areas = {(x0, y0, x1, y1) for x0, y0, _, x1, y1, _ in ranges}
    if len(areas) != 1 or any(extent[2] != extent[5] for extent in ranges):
        raise generator.unsupported("ranges", "all must cover one area, each at one height")
    anchors = [  # their heights are those of the box's bottom
        [
            [extent[2] + scale * size[2] / 2, *(scale * side for side in size)]
            for size, extent in zip(sizes, ranges, strict=True)
        ]
        for scale in scales
    ]
    per_class = len(sizes) == len(classes) and len(scales) == 1
    if per_class:
        rows = zip(classes, anchors[0], strict=True)
        classes = [replace(each, z=anchor[0], size=anchor[1:]) for each, anchor in rows]
    if len(rules := _each(assigners or [], len(classes))) == len(classes):
        matches = [[rule["pos_iou_thr"], rule["neg_iou_thr"]] for rule in rules]
        classes = [replace(each, match=match) for each, match in zip(classes, matches, strict=True)]

    for ours, theirs in (("scores", "cls"), ("residuals", "reg"), ("bins", "dir_cls")):
        layers = [f"head.branches.{level}.{ours}" for level in range(len(scales))]
        tensors.output(layers, f"{name}.conv_{theirs}")
    if test.get("nms_pre", -1) < 1:
        raise test.unsupported("nms_pre", "the candidates must be limited")
    arguments = {
        "yaws": generator.get("rotations", [0, 1.5707963]),
        "anchors": None if per_class else anchors,
        "anchor_range": None
        if areas == {(*grid.range[:2], *grid.range[3:5])}
        else list(areas.pop()),
        "anchors_to_edges": kind == "Anchor3DRangeGenerator",
        "velocity": coder.get("code_size", 7) == 9,
        "grouped": False,
        "channels": None,
        "match_any_class": not (head.get("assign_per_class", False) and per_class),
        "best_needs_overlap": True,
        "heading": "direction",
        "direction_offset": head.get("dir_offset", -math.pi / 2),
        "normalise": "batch",
        "nms": {
            "kind": "rotated" if test["use_rotate_nms"] else "unturned",
            "iou": test["nms_thr"],
            "score_threshold": test.get("score_thr", 0),
            "candidates": test["nms_pre"],
            "max_boxes": test["max_num"],
            "across_classes": False,
        },
    }
    return Part(AnchorHead, arguments), classes


def _each(values: Any, count: int) -> list[Any]:
    """One value stands for all."""
    values = values if isinstance(values, list) else [values]
    return values * count if len(values) == 1 else values
