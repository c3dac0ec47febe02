"""Every object once, whatever the turn, seam, mount or map."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from benchmarks.remounting import found_again, remounted, street_tile
from benchmarks.sensors import cars_of
from pillars import Detections, Detector, SensorFit, load_settings, read_points
from pillars.geometry import iou_bev, points_in_boxes
from pillars.inference.views import joined, views_of
from pillars.sensor.fit import AS_IT_IS
from tests.helpers import assert_same_boxes, reader_of


@pytest.fixture(scope="module")
def detector(imported):
    return Detector.load(imported)


@pytest.fixture(scope="module")
def street(data):
    return read_points(data / "kitti/training/velodyne/000008.bin")


def confident_cars(found):
    return cars_of(found.take(found.scores >= 0.5))


def marks_as_boxes(task, points):
    """A perfect detector: a car at each point in range that has an intensity."""
    low, high = np.reshape(task.grid.range, (2, 3))[:, :2]
    marks = points[(points[:, 3] > 0) & ((points[:, :2] >= low) & (points[:, :2] < high)).all(1)]
    boxes = np.hstack([marks[:, :3], np.tile([3, 3, 1.5, 0], (len(marks), 1))]).astype("f4")
    return Detections(boxes, marks[:, 3], np.zeros(len(marks), int), task.class_names)


@pytest.mark.parametrize(
    ("fit", "side"),
    [*((SensorFit(turns=n), 24) for n in (2, 3, 4)), (SensorFit(turns=4, windows=True), 150)],
)
def test_each_object_comes_out_once_also_on_a_seam(fit, side):
    task, random = load_settings("dataset=kitti").task(), np.random.default_rng(0)
    lattice = np.stack(np.meshgrid(*[np.arange(-side, side + 1, 6.0)] * 2), 2).reshape(-1, 2)
    marks = np.column_stack([lattice, 0 * lattice[:, 0], random.uniform(0.3, 1, len(lattice))])
    ground = np.pad(random.uniform(-side, side, (20_000, 2)), ((0, 0), (0, 2))) - [0, 0, 1.7, 0]
    views = views_of(task, torch.tensor(np.vstack([marks, ground])), fit.filled(AS_IT_IS))
    passes = [(marks_as_boxes(task, points.numpy()), view) for points, view in views]
    found = joined(passes, task.class_names)
    assert len(found) == len(marks)
    assert np.abs(found.boxes[:, :3] - marks[np.argsort(-marks[:, 3]), :3]).max() < 1e-3


@pytest.mark.parametrize(
    "change",
    [
        {"intensity": 3.9},
        {"intensity": 65535, "shift": (0, 0, 6), "scale": 1000},
        {"pitch": 25, "shift": (0, 0, -6)},
        {"roll": -20, "yaw": 135},
        {"yaw": 70, "shift": (456_789.1, 5_432_100.9, 310.4)},
    ],
)
def test_the_cars_are_found_again_in_the_clouds_own_frame(detector, street, change):
    cars = confident_cars(detector(street))
    points, centres = remounted(street, cars.boxes[:, :3], **change)
    found = cars_of(detector(points))
    assert len(cars) >= 5 and found_again(centres, found, 0.5 * change.get("scale", 1)).mean() > 0.8


def test_a_cloud_needs_no_intensity(detector, street):
    cars = confident_cars(detector(street))
    assert found_again(cars.boxes[:, :3], detector(street[:, :3])).mean() >= 0.5


def test_every_box_of_the_models_own_is_still_found(data, imported, detector):
    reader, exact = reader_of("kitti", data / "kitti", "val"), Detector.load(imported, adapt=False)
    for points in map(reader.points, range(0, 50, 7)):
        theirs, ours = exact(points), detector(points)
        nearest = np.abs(theirs.boxes[:, None] - ours.boxes).max(2).argmin(1)
        assert_same_boxes(ours.boxes[nearest], theirs.boxes, 1e-6)


def test_no_limit_drops_a_confident_car(imported, detector, street):
    best = detector(street).take(slice(1)).boxes
    car = street[points_in_boxes(street, np.add(best, [0, 0, 0, 0.3, 0.3, 0, 0]))[0]]
    places = [[x, y, 0, 0] for x in range(0, 48, 6) for y in range(-24, 24, 4)]
    lot = np.concatenate([car + place for place in places])
    assert len(Detector.load(imported, adapt=False)(lot)) <= 50
    assert len(confident_cars(detector(lot, SensorFit(z_offset=0, turns=1)))) > 80


@pytest.mark.slow
def test_a_tile_of_four_streets_has_the_cars_of_each(data, detector):
    scans = [read_points(data / f"kitti/training/velodyne/00000{n}.bin") for n in range(4)]
    places = [(0, 0, 0), (0, 70, 0), (70, 0, 0), (70, 70, 0)]
    own = [confident_cars(found).boxes[:, :3] for found in detector(scans)]
    centres = np.vstack(
        [xyz[np.abs(xyz).max(1) < 32] + p for xyz, p in zip(own, places, strict=True)]
    )
    points, centres = remounted(street_tile(scans, 2, 2), centres, shift=(4e5, 5e6, 200))
    found = cars_of(detector(points))
    assert len(centres) > 5 and found_again(centres, found).mean() >= 0.9
    boxes = found.moved([-4e5, -5e6, 0]).boxes
    assert (iou_bev(boxes, boxes) - torch.eye(len(boxes))).max() < 0.1


def test_boxes_depend_on_no_thread_and_no_earlier_call(detector, street):
    changes = [{}, {"intensity": 255, "pitch": 12}, {"shift": (0, 0, 3)}]
    clouds = [remounted(street, np.zeros((0, 3)), **change)[0] for change in changes]
    expected = detector(clouds)
    with ThreadPoolExecutor(3) as pool:
        for found, own in zip(pool.map(detector, clouds[::-1]), expected[::-1], strict=True):
            assert np.array_equal(found.boxes, own.boxes)
    fixed = detector(clouds[1], detector.estimate_fit(clouds[1]))
    assert np.array_equal(fixed.boxes, expected[1].boxes)
