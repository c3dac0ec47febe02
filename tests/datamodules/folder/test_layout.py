from pathlib import Path

import numpy as np
import pytest

from pillars import InputError
from pillars.datamodules.folder.layout import Layout
from tests.scenes import CARS, HEADER, put, rows, street

CLOUD = street()[:9]


def classes_by_frame(files, clouds):
    put(dict.fromkeys(clouds, CLOUD) | files)
    layout = Layout(Path(), None, None)
    found = {name: "+".join(layout.read(name).names) for name in layout.labels}
    return found, " ".join([*layout.notes, *layout.faults])


def table(*frames, columns="frame"):
    """Each box's class is the frame that it is written for."""
    lines = (rows(frame.replace(",", "/"), CARS[:1], f"{frame},") for frame in frames)
    return f"{columns},{HEADER}\n{''.join(lines)}"


@pytest.mark.parametrize(
    ("files", "clouds", "used", "reported"),
    [
        ({"labels.csv": table("A/0", "B/0", "B/1")}, "A/0 A/1 B/0", "A/0 B/0", "B/1 in"),
        ({"labels.csv": table("B/1")}, "A/1", "", "B/1 in"),
        ({"labels.csv": table("A,0", "B,0", columns="scene,frame")}, "A/0", "A/0", "B/0 in"),
        ({"labels.csv": table("1,0", "2,0", columns="Sequence,frame")}, "0", "", "2/0 in"),
        ({"A/labels.csv": table("0"), "B/labels.csv": table("1")}, "A/0 A/1", "A/0", "1 in B/"),
        ({"labels.csv": table("0")}, "A/0 B/0", "", "may be A/0 or B/0"),
        ({"B/1.csv": rows()}, "A/1 B/2", "", "B/1.csv"),
    ],
)
def test_a_label_reaches_only_its_own_scene(files, clouds, used, reported):
    found, notes = classes_by_frame(files, [f"{name}.npy" for name in clouds.split()])
    assert list(found) == used.split() and reported in notes
    assert all(name.endswith(label) for name, label in found.items())


@pytest.mark.parametrize("written", ["7", "A/007.npy", "D:\\data\\a\\lidar\\007.pcd", "./a/7"])
def test_a_frame_is_found_however_it_is_written(written):
    found, _ = classes_by_frame({"labels.csv": table(written)}, ["A/lidar/007.npy", "B/8.npy"])
    assert list(found) == ["A/007"]


def test_folders_of_any_name_pair_up_and_every_other_file_is_counted():
    files = {"boxes/0.csv": rows(), "notes.md": "", ".DS_Store": "", "gt_database/0.bin": CLOUD}
    found, notes = classes_by_frame(files, ["raw/0.npy", "map.pcd"])
    assert list(found) == ["raw/0"] and "3 file(s) are not used" in notes and "map.pcd" in notes


def test_a_label_for_two_clouds_is_refused_unless_it_names_one():
    assert list(classes_by_frame({"x.pcd.csv": rows()}, ["x.pcd", "x.npy"])[0]) == ["x.pcd"]
    with pytest.raises(InputError, match=r"x\.csv may be for.*dataset\.clouds="):
        classes_by_frame({"x.csv": rows()}, [])


def test_tables_of_points_and_of_boxes_are_told_apart():
    put(
        {"a/0.csv": street(), "a/0.txt": rows(), "a/1.xyz": CLOUD, "a/1.csv": f"{HEADER}\n{rows()}"}
    )
    put({"a/poses.txt": np.ones((3000, 12))})
    layout = Layout(Path(), None, None)
    assert list(layout.clouds) == list(layout.labels) == ["a/0", "a/1"]
