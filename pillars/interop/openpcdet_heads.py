"""OpenPCDet's AnchorHeadSingle, AnchorHeadMulti and CenterHead."""

from dataclasses import replace
from typing import Any

from pillars.blueprint import Part
from pillars.heads import AnchorHead, CenterHead
from pillars.interop.facts import Classes, grouped
from pillars.interop.sections import Section
from pillars.interop.tensors import TOWER_EPS, Translation
from pillars.task import class_groups

_TOWERS = {"offset": "center", "z": "center_z", "size": "dim", "heading": "rot", "velocity": "vel"}


def read_head(
    model: Section, stride: int, classes: Classes, tensors: Translation
) -> tuple[Part, Classes]:
    head = model.section("DENSE_HEAD")
    kind = head.kind("NAME", "AnchorHeadSingle", "AnchorHeadMulti", "CenterHead")
    head.expect(CLASS_AGNOSTIC=False)
    head.ignore("LOSS_CONFIG")
    after = Section(model["POST_PROCESSING"], "MODEL.POST_PROCESSING.")
    targets = Section(head["TARGET_ASSIGNER_CONFIG"], "MODEL.DENSE_HEAD.TARGET_ASSIGNER_CONFIG.")
    if kind == "CenterHead":
        targets.expect(FEATURE_MAP_STRIDE=stride)
        return _center(head, classes, tensors)

    arguments, classes = _anchors(head, targets, stride, classes)
    after.expect(OUTPUT_RAW_SCORE=False)
    multiple = kind == "AnchorHeadMulti"
    after.section("NMS_CONFIG").expect(MULTI_CLASSES_NMS=multiple)
    arguments["nms"] = _nms(after) | {"across_classes": not multiple, "per_class": multiple}
    head.expect(USE_MULTIHEAD=multiple, SEPARATE_MULTIHEAD=multiple)
    if multiple:
        return _multiple(head, arguments, classes, tensors)
    tensors.output(["head.branches.0.scores"], "dense_head.conv_cls")
    tensors.output(["head.branches.0.residuals"], "dense_head.conv_box")
    if arguments["heading"] == "direction":
        tensors.output(["head.branches.0.bins"], "dense_head.conv_dir_cls")
    return Part(AnchorHead, arguments | {"grouped": False, "channels": None}), classes


def _nms(after: Section) -> dict[str, Any]:
    nms = after.section("NMS_CONFIG")
    nms.kind("NMS_TYPE", "nms_gpu")
    nms.ignore("MULTI_CLASSES_NMS")
    return {
        "kind": "rotated",
        "iou": nms["NMS_THRESH"],
        "score_threshold": after.get("SCORE_THRESH", 0),
        "candidates": nms["NMS_PRE_MAXSIZE"],
        "max_boxes": nms["NMS_POST_MAXSIZE"],
    }


def _anchors(
    head: Section, targets: Section, stride: int, classes: Classes
) -> tuple[dict[str, Any], Classes]:
    targets.kind("BOX_CODER", "ResidualCoder")
    coder = targets.section("BOX_CODER_CONFIG", {})
    if coder.get("code_size", 7) not in (7, 9):
        raise coder.unsupported("code_size", "it must be 7, or 9 with velocity")
    vector = coder.get("encode_angle_by_sincos", False)
    if vector == ("USE_DIRECTION_CLASSIFIER" in head):  # False, too, builds the classifier
        raise head.unsupported("USE_DIRECTION_CLASSIFIER", "it goes with a plain yaw, and only so")
    head.expect(NUM_DIR_BINS=2, DIR_LIMIT_OFFSET=0)
    head.ignore("USE_DIRECTION_CLASSIFIER")

    sets, anchors = head.sections("ANCHOR_GENERATOR_CONFIG"), []
    yaws, centred = sets[0]["anchor_rotations"], sets[0].get("align_center", False)
    by_name = {each.name: each for each in classes}
    for entry in sets:
        entry.expect(anchor_rotations=yaws, feature_map_stride=stride)
        if entry.get("align_center", False) != centred:
            raise entry.unsupported("align_center", "it must be the same for all classes")
        own = [
            [bottom + size[2] / 2, *size]
            for bottom in entry["anchor_bottom_heights"]
            for size in entry["anchor_sizes"]
        ]
        if len(own) != 1:
            raise entry.unsupported("anchor_sizes", "a class must have one size and one height")
        anchors += own
        match = [entry["matched_threshold"], entry["unmatched_threshold"]]
        if (name := entry["class_name"]) in by_name:
            by_name[name] = replace(by_name[name], z=own[0][0], size=own[0][1:], match=match)
    per_class = [entry["class_name"] for entry in sets] == list(by_name)
    arguments = {
        "yaws": yaws,
        "anchors": None if per_class else [anchors],
        "anchors_to_edges": not centred,
        "velocity": coder.get("code_size", 7) == 9,
        "match_any_class": not per_class,
        "best_needs_overlap": False,
        "heading": "vector" if vector else "direction",
        "direction_offset": head.get("DIR_OFFSET", 0.0),
        "normalise": "frame",
    }
    return arguments, list(by_name.values())


def _multiple(
    head: Section, arguments: dict[str, Any], classes: Classes, tensors: Translation
) -> tuple[Part, Classes]:
    groups = [entry["HEAD_CLS_NAME"] for entry in head.sections("RPN_HEAD_CFGS")]
    in_order = [name for names in groups for name in names] == [each.name for each in classes]
    if not in_order or arguments["anchors"]:
        raise head.unsupported("RPN_HEAD_CFGS", "heads and anchors must follow CLASS_NAMES' order")
    head.expect(USE_DIRECTION_CLASSIFIER=None)
    separate, channels = head.section("SEPARATE_REG_CONFIG"), head["SHARED_CONV_NUM_FILTER"]
    separate.expect(NUM_MIDDLE_CONV=1, NUM_MIDDLE_FILTER=channels)
    towers = dict(entry.split(":") for entry in separate["REG_LIST"])

    tensors.unit("head.shared", [("dense_head.shared_conv.0", "dense_head.shared_conv.1")])
    for number in range(len(groups)):
        ours, theirs = f"head.branches.{number}.towers", f"dense_head.rpn_heads.{number}"
        tensors.discard(f"{theirs}.head_label_indices")
        layers = [f"{theirs}.conv_box.conv_{name}" for name in towers]
        tensors.unit(f"{ours}.heatmap.0", [(f"{theirs}.conv_cls.0", f"{theirs}.conv_cls.1")])
        tensors.output([f"{ours}.heatmap.1"], f"{theirs}.conv_cls.3", linear=False)
        tensors.unit(f"{ours}.hidden", [(f"{layer}.0", f"{layer}.1") for layer in layers])
        for n, layer in enumerate(layers):
            tensors.output([f"{ours}.finals.{n}"], f"{layer}.3")
    arguments |= {"grouped": True, "channels": channels, "towers": list(map(int, towers.values()))}
    return Part(AnchorHead, arguments), grouped(classes, groups)


def _center(head: Section, classes: Classes, tensors: Translation) -> tuple[Part, Classes]:
    head.expect(NUM_HM_CONV=2)
    head.ignore("BN_MOM")
    separate = head.section("SEPARATE_HEAD_CFG")
    outputs, moving = separate.section("HEAD_DICT"), "vel" in separate["HEAD_ORDER"]
    towers = {ours: theirs for ours, theirs in _TOWERS.items() if theirs != "vel" or moving}
    for tower in map(outputs.section, towers.values()):
        tower.expect(num_conv=2)
        tower.ignore("out_channels")
    outputs.finish()

    names = [each.name for each in classes]
    groups = [[name for name in group if name in names] for group in head["CLASS_NAMES_EACH_HEAD"]]
    classes = grouped(classes, groups)
    folded = head.get("BN_EPS", TOWER_EPS) - TOWER_EPS, head.get("USE_BIAS_BEFORE_NORM", False)
    tensors.unit("head.shared", [("dense_head.shared_conv.0", "dense_head.shared_conv.1")], *folded)
    for number, labels in enumerate(class_groups(classes)):
        group = next(group for group in groups if names[labels[0]] in group)
        ours, theirs = f"head.branches.{number}", f"dense_head.heads_list.{groups.index(group)}"
        units = [(f"{theirs}.{t}.0.0", f"{theirs}.{t}.0.1") for t in ("hm", *towers.values())]
        tensors.unit(f"{ours}.heatmap.0", units[:1], *folded)
        rows = [group.index(names[label]) for label in labels]
        tensors.output([f"{ours}.heatmap.1"], f"{theirs}.hm.1", rows, linear=False)
        tensors.unit(f"{ours}.hidden", units[1:], *folded)
        for final, name in towers.items():
            rows = [1, 0] if final == "heading" else []  # theirs is cosine, sine
            tensors.output([f"{ours}.finals.{final}"], f"{theirs}.{name}.1", rows)

    after = head.section("POST_PROCESSING")
    after.expect(USE_IOU_TO_RECTIFY_SCORE=False)
    nms = _nms(after) | {"across_classes": True, "bounds": after["POST_CENTER_LIMIT_RANGE"]}
    nms["candidates"] = min(nms["candidates"], after["MAX_OBJ_PER_SAMPLE"])
    arguments = {"velocity": moving, "channels": head["SHARED_CONV_CHANNEL"], "rectify": 0}
    return Part(CenterHead, arguments | {"nms": nms}), classes
