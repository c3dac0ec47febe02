import errno
import json
import os
import resource
import signal
from pathlib import Path

import pytest
import torch

from pillars import Detector, InputError
from pillars.backbones import PyramidBackbone
from pillars.blueprint import Blueprint, Part
from pillars.checkpoint import Checkpoint, describe, write_checkpoint
from pillars.encoders import PillarEncoder
from pillars.heads import AnchorHead, CenterHead
from pillars.task import Task
from tests.helpers import CLASSES, GRID, assert_same_boxes, cloud

FIXTURES = Path(__file__).parent / "fixtures"
FORMAT_1 = FIXTURES / "format-1/checkpoints/last.ckpt"


class LocalHead(AnchorHead):
    pass


class Forwarding(CenterHead):
    def __init__(self, **arguments):
        super().__init__(**arguments)


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def altered(change):
    content = torch.load(FORMAT_1, weights_only=True)
    change(content["pillars"])
    torch.save(content, "altered.ckpt")
    return "altered.ckpt"


def test_format_1_gives_the_boxes_that_it_always_gave():
    detector = Detector.load(FORMAT_1)
    found = detector(cloud(3000, grid=detector.task.grid)).take(slice(5))
    expected = json.loads((FIXTURES / "format-1-boxes.json").read_text())
    assert_same_boxes(found.boxes, expected["boxes"], 1e-3)
    assert found.names == expected["names"]


@pytest.mark.parametrize("local", [False, True])
def test_format_1_keeps_the_defaults_of_its_time(local):
    def to_a_bare_center_head(stored):
        name = {"local": f"{__name__}.Forwarding"} if local else {"name": "center"}
        stored["head"] = name | {"arguments": {"nms": {"max_boxes": 7}}}

    blueprint = Checkpoint.load(altered(to_a_bare_center_head), trust=Forwarding).blueprint
    Checkpoint(blueprint, blueprint.build().state_dict(), Path("new.ckpt")).save()
    network = Checkpoint.load("new.ckpt", trust=Forwarding).network()
    select = network.head.select
    assert (select.iou, select.candidates, select.max_boxes) == (0.01, 1000, 7)
    assert network.head.weights.box == 0.25 and network.encoder.scales is None


def test_a_checkpoint_stores_every_argument():
    parts = (
        Part(PillarEncoder, {}),
        Part(PyramidBackbone, {}),
        Part(CenterHead, {"nms": {"iou": 0.3}}),
    )
    stored = describe(Blueprint(Task(GRID, CLASSES), *parts))
    assert stored["format"] == 2 and stored["encoder"]["arguments"]["balanced"] is True
    head = stored["head"]["arguments"]
    assert (head["nms"]["iou"], head["nms"]["candidates"], head["weights"]["box"]) == (0.3, 500, 2)


def test_a_pickle_runs_no_code():
    with pytest.raises(InputError, match="more than tensors and plain values"):
        Detector.load(altered(lambda stored: stored.update(extra=Payload())))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.update(format=3), "format 3.*Upgrade"),
        (lambda s: s["head"].update(name="os.mkdir"), "not installed"),
        (lambda s: s["head"].update(local="os.mkdir"), r"trust=os\.mkdir"),
        (lambda s: s["head"]["arguments"].update(_target_="os.mkdir"), "does not describe"),
        (lambda s: s["backbone"]["arguments"].update(layers=[10**9] * 2), r"backbone\.layers"),
        (lambda s: s["task"]["grid"].update(pillar_size=1e-9), "pillar_size"),
        (lambda s: s["task"]["classes"].pop(), "size mismatch"),
        (lambda s: s.pop("task"), "damaged"),
    ],
)
def test_what_cannot_be_trusted_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        Detector.load(altered(change))


def test_interpolations_stay_text():
    path = altered(lambda stored: stored["task"]["classes"][0].update(name="${oc.env:HOME}"))
    assert Detector.load(path).class_names[0] == "${oc.env:HOME}"


def test_a_trusted_local_class_is_built():
    name = f"{LocalHead.__module__}.LocalHead"
    path = altered(lambda stored: stored["head"].update(local=name))
    assert type(Checkpoint.load(path, trust=[LocalHead]).network().head) is LocalHead


@pytest.mark.parametrize("length", [0, 100, -100])
def test_a_truncated_file_is_named(length):
    Path("cut.ckpt").write_bytes(FORMAT_1.read_bytes()[:length])
    with pytest.raises(InputError, match=r"cut\.ckpt is not a usable checkpoint"):
        Detector.load("cut.ckpt")


def test_a_flipped_bit_in_the_weights_is_noticed():
    content = bytearray(FORMAT_1.read_bytes())
    weights = torch.load(FORMAT_1, weights_only=True)["state_dict"]
    content[content.index(weights["network.encoder.layers.0.linear.weight"].numpy().tobytes())] ^= 1
    Path("flipped.ckpt").write_bytes(content)
    with pytest.raises(InputError, match="corrupt"):
        Detector.load("flipped.ckpt")


def test_a_full_disk_leaves_the_previous_checkpoint_whole():
    path = Path("last.ckpt")
    path.write_bytes(FORMAT_1.read_bytes())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))  # the kernel now fails the write
    try:
        with pytest.raises(OSError, match=r"Could not write last\.ckpt") as failure:
            write_checkpoint({"large": torch.zeros(10**6)}, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.errno == errno.EFBIG
    assert path.read_bytes() == FORMAT_1.read_bytes()
    assert list(Path().iterdir()) == [path]
