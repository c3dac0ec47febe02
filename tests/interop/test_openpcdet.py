"""OpenPCDet cannot be installed without CUDA, so `Padded` computes what its layout describes."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import yaml

from benchmarks.importing import differences
from pillars import Detector
from pillars.checkpoint import Checkpoint
from tests.helpers import GRID, QUIET, cloud

NAMES = ["Car", "Pedestrian", "Cyclist"]
SHAPES = torch.tensor([[-1.78, 3.9, 1.6, 1.56], [-0.6, 0.8, 0.6, 1.73], [-0.7, 1.76, 0.6, 1.73]])
NMS = {"NMS_TYPE": "nms_gpu", "NMS_THRESH": 1.0, "NMS_PRE_MAXSIZE": 30, "NMS_POST_MAXSIZE": 20}
BASE = """
DATASET: CustomDataset
POINT_CLOUD_RANGE: [0, 0, 0, 1, 1, 1]
POINT_FEATURE_ENCODING:
  encoding_type: absolute_coordinates_encoding
  used_feature_list: [x, y, z, intensity]
  src_feature_list: [x, y, z, ring, intensity]
"""
MODEL = f"""
CLASS_NAMES: {NAMES}
DATA_CONFIG:
  _BASE_CONFIG_: cfgs/dataset_configs/mine.yaml
  POINT_CLOUD_RANGE: {list(GRID.range)}
  DATA_PROCESSOR:
    - NAME: transform_points_to_voxels
      VOXEL_SIZE: [0.4, 0.4, 4]
      MAX_POINTS_PER_VOXEL: 2
      MAX_NUMBER_OF_VOXELS: {{train: 900, test: 2000}}
MODEL:
  NAME: PointPillar
  VFE: {{NAME: PillarVFE, WITH_DISTANCE: false, USE_ABSLOTE_XYZ: true, NUM_FILTERS: [8]}}
  MAP_TO_BEV: {{NAME: PointPillarScatter}}
  BACKBONE_2D:
    NAME: BaseBEVBackbone
    LAYER_NUMS: [0]
    LAYER_STRIDES: [2]
    NUM_FILTERS: [8]
    UPSAMPLE_STRIDES: [1]
    NUM_UPSAMPLE_FILTERS: [8]
  POST_PROCESSING: {{SCORE_THRESH: 0.1, NMS_CONFIG: {NMS}}}
"""
ANCHORS = [
    {
        "class_name": name,
        "anchor_sizes": [shape[1:]],
        "anchor_bottom_heights": shape[:1],
        "anchor_rotations": [0, 1.57],
        "matched_threshold": 0.5,
        "unmatched_threshold": 0.35,
    }
    for name, shape in zip(NAMES, SHAPES.tolist(), strict=True)
]


class Padded:
    """Makes up each tensor of a checkpoint as it is needed. A head gives its settings, and each
    branch's (N, 7+) boxes, (N, C) scores and labels."""

    def __init__(self, points):
        torch.manual_seed(0)
        self.state, pillars = {"global_step": torch.tensor([7])}, {}
        for point in torch.from_numpy(points):
            x, y = ((point[:2] - torch.tensor(GRID.range[:2])) / 0.4).long().tolist()
            pillars.setdefault((y, x), []).append(point)
        block = torch.zeros(len(pillars), 2, 10)
        for slots, ((y, x), members) in zip(block, pillars.items(), strict=True):
            kept = torch.stack(members[:2])
            centre = torch.tensor([x * 0.4 - 3.8, y * 0.4 - 6.2, -1])
            offsets = kept[:, :3] - kept[:, :3].mean(0), kept[:, :3] - centre
            slots[: len(kept)] = torch.cat([kept, *offsets], 1)
        rows = block @ self.made("vfe.pfn_layers.0.linear.weight", 8, 10).T
        bev = torch.zeros(1, 8, 32, 48)
        pooled = self.norm("vfe.pfn_layers.0.norm", rows.mT, 1e-3).amax(2)
        bev[0, :, *zip(*pillars, strict=True)] = pooled.T
        bev = self.unit("backbone_2d.blocks.0", bev, 1e-3, first=1, stride=2)
        bev = F.conv_transpose2d(bev, self.made("backbone_2d.deblocks.0.0.weight", 8, 8, 1, 1))
        self.bev = self.norm("backbone_2d.deblocks.0.1", bev, 1e-3)

    def made(self, name, *shape):
        self.state[name] = torch.randn(shape) / max(math.prod(shape[1:]), 4) ** 0.5
        return self.state[name]

    def norm(self, name, values, eps):
        mean, weight, bias = (
            self.made(f"{name}.{n}", 8) for n in ("running_mean", "weight", "bias")
        )
        variance = self.made(f"{name}.running_var", 8).abs_().add_(0.3)
        return F.batch_norm(values, mean, variance, weight, bias, eps=eps).relu()

    def conv(self, name, bev, outputs, kernel=3, stride=1, bias=True):
        weight = self.made(f"{name}.weight", outputs, 8, kernel, kernel)
        bias = self.made(f"{name}.bias", outputs) if bias else None
        return F.conv2d(bev, weight, bias, stride, kernel // 2)

    def unit(self, name, bev, eps=1e-5, first=0, stride=1, bias=False):
        bev = self.conv(f"{name}.{first}", bev, 8, stride=stride, bias=bias)
        return self.norm(f"{name}.{first + 1}", bev, eps)

    def single(self):
        widths = {"cls": 18, "box": 42, "dir_cls": 12}
        maps = [self.conv(f"dense_head.conv_{n}", self.bev, w, 1) for n, w in widths.items()]
        logits, residuals, bins = (_by_anchor(bev, 6) for bev in maps)
        boxes, yaws = _on_anchors(residuals, SHAPES)
        yaw = (residuals[:, 6] + yaws - 0.78539) % math.pi + 0.78539 + math.pi * bins.argmax(1)
        settings = {
            "NAME": "AnchorHeadSingle",
            "USE_DIRECTION_CLASSIFIER": True,
            "DIR_OFFSET": 0.78539,
            "ANCHOR_GENERATOR_CONFIG": ANCHORS,
            "TARGET_ASSIGNER_CONFIG": {"BOX_CODER": "ResidualCoder"},
        }
        best = logits.sigmoid() * (logits == logits.amax(1, keepdim=True))
        return settings, [(torch.column_stack([boxes, yaw]), best, [0, 1, 2])]

    def multiple(self):
        shared, branches = self.unit("dense_head.shared_conv", self.bev, 1e-3), []
        towers = {"cls": None, "box.conv_reg": 3, "box.conv_size": 3, "box.conv_rest": 4}
        for number, labels in enumerate([[0], [1, 2]]):
            count, maps = 2 * len(labels), []
            for tower, values in towers.items():
                name = f"dense_head.rpn_heads.{number}.conv_{tower}"
                outputs = count * (values or len(labels))
                maps.append(self.conv(f"{name}.3", self.unit(name, shared), outputs))
            logits, residuals = (
                _by_anchor(maps[0], count),
                _by_anchor(torch.cat(maps[1:], 1), count),
            )
            boxes, yaws = _on_anchors(residuals, SHAPES[labels])
            yaw = torch.atan2(residuals[:, 7] + yaws.sin(), residuals[:, 6] + yaws.cos())
            boxes = torch.column_stack([boxes, yaw, residuals[:, 8:]])
            branches += [(boxes, logits[:, [n]].sigmoid(), [c]) for n, c in enumerate(labels)]
        coder = {"code_size": 9, "encode_angle_by_sincos": True}
        settings = {
            "NAME": "AnchorHeadMulti",
            "ANCHOR_GENERATOR_CONFIG": ANCHORS,
            "SHARED_CONV_NUM_FILTER": 8,
            "RPN_HEAD_CFGS": [{"HEAD_CLS_NAME": NAMES[:1]}, {"HEAD_CLS_NAME": NAMES[1:]}],
            "SEPARATE_REG_CONFIG": {"REG_LIST": ["reg:3", "size:3", "rest:4"]},
            "TARGET_ASSIGNER_CONFIG": {"BOX_CODER": "ResidualCoder", "BOX_CODER_CONFIG": coder},
        }
        return settings, branches

    def center(self):
        shared, branches = self.unit("dense_head.shared_conv", self.bev, 0.1, bias=True), []
        towers, groups = {"center": 2, "center_z": 1, "dim": 3, "rot": 2}, [[1], [2, 0]]
        for number, labels in enumerate(groups):
            rows = []
            for tower, outputs in (towers | {"hm": len(labels)}).items():
                name = f"dense_head.heads_list.{number}.{tower}"
                hidden = self.unit(f"{name}.0", shared, 0.1, bias=True)
                rows.append(_by_anchor(self.conv(f"{name}.1", hidden, outputs), 1))
            offset, z, size, turn, logits = rows
            corners = torch.cartesian_prod(torch.arange(16), torch.arange(24)).flip(1)
            xy = (corners + offset) * 0.8 + torch.tensor(GRID.range[:2])
            boxes = torch.column_stack([xy, z, size.exp(), torch.atan2(turn[:, 1], turn[:, 0])])
            branches.append((boxes, logits.sigmoid(), labels))
        limits = {"POST_CENTER_LIMIT_RANGE": [-99] * 3 + [99] * 3, "MAX_OBJ_PER_SAMPLE": 50}
        settings = {
            "NAME": "CenterHead",
            "CLASS_NAMES_EACH_HEAD": [[NAMES[label] for label in labels] for labels in groups],
            "SHARED_CONV_CHANNEL": 8,
            "USE_BIAS_BEFORE_NORM": True,
            "BN_EPS": 0.1,
            "SEPARATE_HEAD_CFG": {
                "HEAD_ORDER": list(towers),
                "HEAD_DICT": {name: {"out_channels": count} for name, count in towers.items()},
            },
            "TARGET_ASSIGNER_CONFIG": {"FEATURE_MAP_STRIDE": 2},
            "POST_PROCESSING": {"SCORE_THRESH": 0.1, "NMS_CONFIG": NMS} | limits,
        }
        return settings, branches


def _by_anchor(bev, count):
    return bev[0].permute(1, 2, 0).reshape(16 * 24 * count, -1)


def _on_anchors(residuals, shapes):
    """-> (N, 6) centres and sizes, and the anchors' (N,) yaws. They run from edge to edge."""
    ys, xs, yaws = (
        torch.linspace(-6.4, 6.4, 16),
        torch.linspace(-4, 15.2, 24),
        torch.tensor([0, 1.57]),
    )
    y, x, kind, yaw = torch.cartesian_prod(ys, xs, torch.arange(len(shapes)).float(), yaws).T
    bottom, size = shapes[kind.long(), 0], shapes[kind.long(), 1:]
    xy = torch.stack([x, y], 1) + residuals[:, :2] * size[:, :2].norm(dim=1, keepdim=True)
    z = bottom + size[:, 2] * (0.5 + residuals[:, 2])
    return torch.column_stack([xy, z, size * residuals[:, 3:6].exp()]), yaw


def written(head, change=("", "")):
    """A run's files, in OpenPCDet's folders -> the command that imports them, and the branches."""
    model, config = Padded(cloud(1500)), yaml.safe_load(MODEL)
    config["MODEL"]["DENSE_HEAD"], branches = getattr(model, head)()
    texts = {
        "tools/cfgs/dataset_configs/mine.yaml": BASE,
        "output/mine/model.yaml": yaml.dump(config),
    }
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text.replace(*change), "utf-8-sig", newline="\r\n")
    content = {"model_state": model.state, "optimizer_state": {"lr": np.float64(0.1)}}
    torch.save(content, "theirs.pth", _use_new_zipfile_serialization=head != "single")
    return ["import", "checkpoint=theirs.pth", "config=output/mine/model.yaml"], branches


@pytest.mark.parametrize("head", ["single", "multiple", "center"])
def test_each_head_gives_the_same_boxes_and_fine_tunes_whole(run, head):
    command, branches = written(head)
    run(*command, "output=ours.ckpt", "save_experiment=mine/experiment/theirs.yaml")
    assert Checkpoint.load("ours.ckpt").blueprint.task.points.columns[3:] == ["ring", "intensity"]
    parts = []
    for boxes, scores, labels in branches:
        top, index = scores.flatten().topk(20)
        parts.append((boxes[index // len(labels)], top, torch.tensor(labels)[index % len(labels)]))
    columns = (torch.cat(column).numpy() for column in zip(*parts, strict=True))
    theirs = dict(zip(("boxes", "scores", "labels"), columns, strict=True))
    found = Detector.load("ours.ckpt", adapt=False)(cloud(1500))
    assert len(found) == len(theirs["boxes"])
    assert differences(found, theirs).max() < 1e-4

    brief = ["dataset.train_scenes=4", "dataset.val_scenes=1", "trainer.max_epochs=1", *QUIET]
    printed = run("train", "-cd", "mine", "experiment=theirs", "weights=ours.ckpt", *brief)
    assert "Skipped: nothing" in printed


@pytest.mark.parametrize(
    ("head", "change", "named"),
    [
        ("single", ("PillarVFE", "MeanVFE"), "MODEL.VFE.NAME='MeanVFE'"),
        ("single", ("  MAP_TO_BEV:", "  ROI_HEAD: {NAME: X}\n  MAP_TO_BEV:"), "MODEL.ROI_HEAD"),
        ("single", ("mine.yaml", "gone.yaml"), "gone.yaml, which is missing"),
        ("single", ("CustomDataset", "!!python/object/apply:os.getcwd []"), "python/object"),
        ("single", ("[x, y, z, intensity]", "[x, y, z]"), "linear.weight gives the shape"),
        ("center", ("nms_gpu", "circle_nms"), "NMS_TYPE='circle_nms'"),
        ("center", ("NORM: true", "NORM: false"), "no use for its tensor dense_head.shared_conv"),
    ],
)
def test_what_cannot_be_imported_is_refused_by_name(refused, head, change, named):
    assert named in refused(*written(head, change)[0], "output=ours.ckpt")
    assert not Path("ours.ckpt").exists()
