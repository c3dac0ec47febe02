"""Other datasets in KITTI's layout."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.remounting import mount_rotation
from pillars.cli import main
from pillars.geometry import points_in_boxes
from pillars.io.kitti import Calibration, KittiObjects
from tests.helpers import assert_same_boxes, reader_of
from tests.scenes import CARS, put, street

TO_CAMERA = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
DATA = ["dataset=kitti", "dataset.root=set"]


def numbers(values):
    return " ".join(map(str, np.ravel(values).tolist()))


def write_set(
    names=("00007", "00012"), turn=0, centre=(620, 180), cars=CARS, suffix=".bin", points=None
):
    """The camera looks `turn` degrees to the left."""
    rotation = TO_CAMERA @ mount_rotation(yaw=-turn)
    calibration = (
        f"P2: 700 0 {centre[0]} 0 0 700 {centre[1]} 0 0 0 1 0\nR_rect {numbers(np.eye(3))}\n"
    )
    calibration += f"Tr_velo_cam {numbers(np.pad(rotation, ((0, 0), (0, 1))))}\n"
    labels = ""
    for x, y, z, length, width, height, yaw in cars:
        right, _, ahead = rotation @ [np.cos(yaw), np.sin(yaw), 0]
        values = [
            height,
            width,
            length,
            *rotation @ [x, y, z - height / 2],
            np.arctan2(-ahead, right),
        ]
        labels += f"Car 0 0 0 0 0 90 90 {numbers(values)}\n"
    for name, split in zip(names, ("train", "val"), strict=True):
        put({f"set/training/velodyne/{name}{suffix}": street() if points is None else points})
        put({f"set/training/calib/{name}.txt": calibration, f"set/ImageSets/{split}.txt": name})
        put({f"set/training/label_2/{name}.txt": labels})


@pytest.mark.parametrize("suffix", [".bin", ".pcd"])
def test_yaw_follows_a_side_camera_when_read_and_written(run, suffix):
    write_set(turn=20, suffix=suffix)
    reader = reader_of("kitti", "set", "val")
    assert reader.ids == ["00012"]
    assert_same_boxes(reader.objects(0).boxes, CARS, 1e-5)
    written = reader.calibration(0).camera_objects(CARS, ["Car"] * 4, np.ones(4))
    assert_same_boxes(written.camera_boxes, reader.labels(0).camera_boxes, 1e-6)
    assert "Warning" not in run("inspect", *DATA, "dataset.classes=[Car]", "pictures=0")


@pytest.mark.parametrize("seed", range(6))
def test_turning_the_lidar_with_its_calibration_keeps_each_boxs_points(data, seed):
    folder, name = (
        data / "kitti/training",
        reader_of("kitti", data / "kitti", "train").ids[17 * seed],
    )
    calibration = Calibration.read(folder / f"calib/{name}.txt")
    labels = KittiObjects.read(folder / f"label_2/{name}.txt")
    labels = labels.take(labels.names != "DontCare")
    points = np.fromfile(folder / f"velodyne/{name}.bin", "f4").reshape(-1, 4)[:, :3].astype(float)
    turn = np.eye(4)
    yaw = np.random.default_rng(seed).uniform(-180, 180) if seed else 0.2
    turn[:3, :3] = mount_rotation(yaw=yaw, roll=180 * (seed == 5))
    turned = Calibration(calibration.projection, calibration.camera_from_lidar @ turn.T, (1, 1))
    before = points_in_boxes(points, calibration.lidar_boxes(labels))
    after = points_in_boxes(points @ turn[:3, :3].T, turned.lidar_boxes(labels))
    assert before.any() and np.array_equal(before, after)


@pytest.mark.parametrize("image", [".jpg", ".png", None])
def test_the_image_size_is_the_images_own_or_else_the_calibrations(image):
    write_set(centre=(960, 600))
    if image:
        Path("set/training/image_2").mkdir()
        Image.new("RGB", (1920, 1216)).save(f"set/training/image_2/00007{image}")
    reader = reader_of("kitti", "set", "train")
    assert reader.calibration(0).image_size == (1920, 1216 if image else 1200)
    assert (points_in_boxes(reader.points(0), CARS).sum(1) >= 200).all()


def test_a_list_in_any_usual_place_is_used_with_ids_as_the_files_have_them():
    write_set()
    shutil.rmtree("set/ImageSets")
    put({"set/ImageSets/Main/val.csv": "id\r\n7\r\n12.bin\r\n"})
    assert reader_of("kitti", "set", "val").ids == ["00007", "00012"]


@pytest.mark.parametrize("command", ["train", "prepare"])
@pytest.mark.parametrize(
    ("changes", "settings", "step"),
    [
        ({"turn": 180}, [], "2,800 are outside the camera's image"),
        (
            {"points": street() + np.float32([0, 0, 5, 0])},
            [],
            "outside the heights of dataset.grid",
        ),
        ({"cars": CARS * [-1, 1, 1, 1, 1, 1, 1]}, [], "4 lie outside the camera's image"),
        ({}, ["dataset.classes=[Cyclist]"], "4 are of other classes: Car (4)"),
        ({"points": np.pad(street(), ((0, 0), (0, 3)))}, [], "pattern of 7"),
    ],
)
def test_a_split_with_nothing_left_stops_and_names_the_step(
    refused, command, changes, settings, step
):
    write_set(**changes)
    assert step in refused(command, *DATA, *settings)


def test_cars_that_are_wider_than_long_are_named(run, capsys):
    write_set(cars=CARS[:, [0, 1, 2, 4, 3, 5, 6]] + [0, 0, 0, 0, 0, 0, np.pi / 2])
    printed = run("inspect", *DATA, "pictures=0")
    assert "Warning: Car is wider than long: 1.90 m" in printed and "Good" not in printed
    assert main(["prepare", *DATA]) == 0 and "wider than long" in capsys.readouterr().err
