"""The labelling tools' formats."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.remounting import mount_rotation
from pillars import Detections, InputError, SensorFit
from pillars.datamodules.folder.files import FolderFiles
from pillars.geometry import points_in_boxes
from pillars.io.cloud import Cloud
from pillars.io.labels.angles import by_axis, xyz_angles
from pillars.io.prelabels import FOLDERS, Prelabels
from tests.helpers import QUIET, XYZI, assert_same_boxes
from tests.scenes import CARS, figures, kitti_rows, objects, put, street, tracklets

_PROJECT = ["ds0/pointcloud/a.pcd", "ds0/pointcloud/b.pcd"]
_RAW = ["velodyne_points/data/0000000000.bin", "velodyne_points/data/0000000001.bin"]
_CVAT_RAW = ["velodyne_points/data/b.pcd", "velodyne_points/data/a.pcd"]
_PLAIN = ["points/a.pcd", "points/b.pcd"]


def _project(ahead, **marks):
    content = {"objects": objects(**marks), "figures": figures(ahead=ahead)}
    return {f"ds0/ann/{name}.pcd.json": json.dumps(content, indent=1) for name in "ab"}


def _cvat_raw(*order, bottom=False):
    return {"tracklet_labels.xml": tracklets(2, order, bottom), "frame_list.txt": "0 b\n1 a\n"}


FORMATS = {
    "Supervisely project": (_PROJECT, _project("y") | {"meta.json": "{}"}),
    "Supervisely episode": (
        _PROJECT,
        {
            "ds0/frame_pointcloud_map.json": '{"0": "a.pcd",\n"1": "b.pcd"}',
            "ds0/annotation.json": json.dumps(
                {
                    "objects": objects(),
                    "frames": [{"index": n, "figures": figures()} for n in (0, 1)],
                }
            ),
        },
    ),
    "CVAT's Supervisely, drawn along x": (_PROJECT, _project("x", figures=[])),
    "CVAT's Supervisely, from pre-labels": (_PROJECT, _project("y", figures=[])),
    "KITTI raw": (_RAW, {"tracklet_labels.xml": tracklets(2)}),
    "CVAT's KITTI raw": (_CVAT_RAW, _cvat_raw(3, 4, 5)),
    "an older CVAT's KITTI raw": (_CVAT_RAW, _cvat_raw(4, 3, 5)),
    "KITTI raw passed through CVAT": (_CVAT_RAW, _cvat_raw(5, 4, 3, bottom=True)),
    "labelCloud's KITTI rows": (_PLAIN, {f"labels/{n}.txt": kitti_rows() for n in "ab"}),
    "an older labelCloud's": (_PLAIN, {f"labels/{n}.txt": kitti_rows((3, 4, 5)) for n in "ab"}),
}
AS_SAVED = {
    "clean": lambda text: text,
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank rows and capitals": lambda text: text.replace("\n", "\n\n").replace("Car", "CAR") + "\n",
}


def opened(root=".", convention=None):
    return FolderFiles(Path(root), None, None, convention, None, "float32")


@pytest.mark.parametrize("saved", AS_SAVED)
@pytest.mark.parametrize("name", FORMATS)
def test_each_tools_files_give_the_same_boxes(name, saved):
    clouds, texts = FORMATS[name]
    put(dict.fromkeys(clouds, street()) | {k: AS_SAVED[saved](v) for k, v in texts.items()})
    folder = opened()
    assert len(folder.layout.labels) == 2 and not folder.layout.notes
    for frame in folder.layout.clouds:
        names, boxes = folder.labels(frame)
        assert [name.lower() for name in names] == ["car"] * 4
        assert_same_boxes(boxes, CARS, 1e-6)
    first, second = (folder.layout.read(frame).ids for frame in folder.layout.clouds)
    assert first == second and len(set(first)) == (1 if "labelCloud" in name else 4)


def test_the_real_episodes_boxes_hold_their_points(data):
    folder = opened(data / "custom/supervisely")
    frames = ((folder.cloud(n, None).points, folder.labels(n)[1]) for n in folder.layout.clouds)
    counts = [points_in_boxes(*frame).sum(1).tolist() for frame in frames]
    assert counts == [[23, 6, 38, 20], [543, 1013, 44, 164]]
    assert "106 labels match no cloud" in " ".join(folder.notes())


def test_an_order_of_sizes_that_the_points_do_not_show_is_asked_for():
    put({"points/a.pcd": street(cars=[]), "labels/a.txt": kitti_rows()})
    with pytest.raises(InputError, match=r"dataset.convention=\[hwl\], or \[lwh\]"):
        opened().labels("a")
    assert_same_boxes(opened(convention=["hwl"]).labels("a")[1], CARS, 1e-6)


def test_xml_entities_are_refused():
    text = tracklets(2).replace("boost_serialization>", 'boost_serialization [<!ENTITY a "b">]>', 1)
    put(dict.fromkeys(_RAW, street()) | {"tracklet_labels.xml": text})
    assert "without entities" in opened().layout.faults[0]


@pytest.mark.parametrize(
    ("ground", "tilt", "said"), [(0, 90, "tilt it 90"), (0, 25, "stood upright"), (25, 25, None)]
)
def test_a_tilt_that_the_ground_does_not_explain_is_reported(ground, tilt, said):
    points = street()
    points[:, :3] = points[:, :3] @ mount_rotation(ground).T
    angles = xyz_angles(mount_rotation(tilt)[None])[0].tolist()
    pose = {
        "position": by_axis([9, 2, 0]),
        "scale": by_axis([4, 2, 1]),
        "rotation": by_axis(angles),
    }
    put({"lidar/a.pcd": points, "label/a.json": [{"psr": pose, "obj_type": "Car"}]})
    folder = opened()
    try:
        folder.labels("a")
        report = " ".join(folder.notes(splits=()))
    except InputError as error:
        report = str(error)
    assert (said in report and "a.json, object 1" in report) if said else not report


@pytest.mark.parametrize("tool", FOLDERS)
def test_prelabels_open_again_and_the_uncorrected_ones_are_named(run, tool):
    found = Detections(CARS, np.ones(4), np.zeros(4, int), ("Car",), ids=np.arange(4))
    writer = Prelabels(tool, Path("set"), ["Car"])
    for name in "abc":
        writer.add(name, Cloud(street(), XYZI, {}), found, np.zeros(3))
    writer.close()
    folder = opened("set")
    first, second, _ = folder.layout.clouds
    assert not folder.layout.notes
    assert_same_boxes(folder.labels(first)[1], CARS, 1e-3)
    assert (
        tool == "labelcloud"
        or len(set(folder.layout.read(first).ids + folder.layout.read(second).ids)) == 4
    )
    saved_again, moved = (folder.layout.labels[name][0] for name in (first, second))
    saved_again.write_text(json.dumps(json.loads(saved_again.read_text())))
    moved.write_text(moved.read_text().replace("18.0", "18.1"))
    printed = run("train", "dataset=folder", "dataset.root=set", *QUIET, "trainer.max_steps=1")
    (note,) = (line for line in printed.splitlines() if "nobody has corrected" in line)
    assert "2 of 3" in note and note.endswith(f"{first}, {first[:-1]}c")


def test_a_tilted_sensors_supervisely_prelabels_are_level_again():
    fit = SensorFit(1, (0, 0, 0), 20, -8, 0)
    level = Detections(CARS, np.ones(4), np.zeros(4, int), ("Car",))
    points = street()
    points[:, :3] = points[:, :3] @ fit.model_from_cloud()[:3, :3]
    writer = Prelabels("supervisely", Path("set"), ["Car"])
    writer.add("a", Cloud(points, XYZI, {}), fit.detections_in_cloud_frame(level), np.zeros(3))
    assert_same_boxes(opened("set").labels("ds0/a")[1], CARS, 0.01)
