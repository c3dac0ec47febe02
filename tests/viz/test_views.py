import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor

from pillars import Detections, Grid, InputError
from pillars.geometry import footprint_corners
from pillars.geometry.camera import Camera
from pillars.io.cameras import cameras_beside
from pillars.io.kitti import Calibration, KittiObjects
from pillars.task import PointFormat, Task
from pillars.viz.canvas import RED, WHITE, Canvas
from pillars.viz.gallery import Gallery
from pillars.viz.layers import Layer
from pillars.viz.views import birds_eye, camera_view
from tests.helpers import CLASSES, GRID, XYZI, cloud

shapely = pytest.importorskip("shapely")

NO_POINTS = np.zeros((0, 4), np.float32)
FORWARD = [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]
LENS = [[100, 0, 160], [0, 100, 120], [0, 0, 1]]
TASK = Task(GRID, CLASSES, PointFormat(XYZI))


def found(*boxes, name="Car"):
    boxes = np.reshape(boxes, (-1, 7)).astype(float)
    return Detections(boxes, np.full(len(boxes), 0.9), np.zeros(len(boxes), int), (name,))


def red_pixels(image):
    """(K, 2) x and y, above the legend."""
    pixels = np.asarray(image.convert("RGB"))[:-26].astype(int)
    return np.argwhere(np.abs(pixels - ImageColor.getrgb(RED)).max(2) < 60)[:, ::-1] + 0.5


@pytest.mark.parametrize("seed", range(5))
def test_a_line_inks_the_pixels_near_it_and_no_others(seed):
    ends = np.random.default_rng(seed).uniform(-20, 60, (2, 3))
    canvas = Canvas((50, 40), [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    canvas.lines(ends[None], RED, 3)
    y, x = np.mgrid[:40, :50] + 0.5
    distance = shapely.distance(shapely.LineString(ends[:, :2]), shapely.points(x, y))
    assert (canvas.pixels[distance < 1.9] > 0).all()
    assert not canvas.pixels[distance > 2].any()


def test_a_box_is_drawn_where_it_stands_with_x_right_and_y_up():
    box = np.array([[30.0, 10, 0, 8, 3, 2, 0.5]])
    image = birds_eye(NO_POINTS, [Layer("a", box, RED)], Grid([0, -22, -3, 44, 22, 1], 0.2))
    metres = (red_pixels(image) - [0, 26 + 440]) / [20, -20]
    outline = shapely.LinearRing(footprint_corners(box)[0])
    stroke = shapely.LineString([box[0, :2], box[0, :2] + 4 * np.array([np.cos(0.5), np.sin(0.5)])])
    assert shapely.hausdorff_distance(shapely.multipoints(metres), outline | stroke) < 0.1


def test_wild_values_and_names_are_drawn_without_harm():
    points = np.array([[np.nan, 0, 0, 0], [1e30, 0, np.inf, 0], [1, 1, 0, 0]], np.float32)
    wild = found([0, 0, 0, 1e30, 1, 1, 0], [np.nan] * 7, [1e9, 0, 0, 1, 1, 1, 0], name="$\n\udcff")
    with Gallery(Path(), TASK) as gallery:
        gallery.add("wild", points, wild)
        gallery.add("empty", NO_POINTS, found())
    assert Image.open("wild.png").size == Image.open("empty.png").size


def test_boxes_fall_on_kitti_s_own_image_boxes(data):
    folder = data / "kitti/training"
    rows = KittiObjects.read(folder / "label_2/000003.txt").take(slice(1))
    boxes = Calibration.read(folder / "calib/000003.txt").lidar_boxes(rows)
    camera = cameras_beside(folder / "velodyne/000003.bin")[0]
    blank = Camera(camera.image_from_lidar, camera.size)
    drawn = red_pixels(camera_view(NO_POINTS, [Layer("a", boxes, RED)], blank))
    assert np.abs([*drawn.min(0), *drawn.max(0)] - rows.image_boxes[0]).max() < 4


def test_a_box_behind_the_camera_is_not_drawn_and_one_beside_it_is_cut():
    camera = Camera(np.array(LENS) @ FORWARD[:3], size=(320, 240))
    behind, beside = np.array([[[-8.0, 0, 0, 4, 2, 2, 0]], [[0, 2, 0, 8, 2, 2, 0]]])
    assert not len(red_pixels(camera_view(NO_POINTS, [Layer("a", behind, RED)], camera)))
    drawn = red_pixels(camera_view(NO_POINTS, [Layer("a", beside, RED)], camera))
    assert drawn[:, 0].max() == pytest.approx(160 - 100 * 1 / 4, abs=2)


def test_sustech_cameras_get_the_boxes_and_a_bad_one_costs_a_warning():
    for folder in ("calib/camera", "camera/front"):
        Path(folder).mkdir(parents=True)
    Image.new("RGB", (320, 240)).save("camera/front/7.jpg")
    matrices = {"extrinsic": np.ravel(FORWARD).tolist(), "intrinsic": np.ravel(LENS).tolist()}
    Path("calib/camera/front.json").write_text(json.dumps(matrices))
    gallery, source = Gallery(Path("out"), TASK), Path("lidar/7.pcd")
    gallery.add("7", cloud(9), found([11, 0, 0, 2, 4, 4, 0]), source=source)
    photo = np.asarray(Image.open("out/7.front.jpg"))
    assert photo[120, 179:181].max() > 150 > 20 > photo[120, 200].max()
    Path("calib/camera/front.json").write_text('{"extrinsic": [1], "intrinsic": []}')
    with pytest.warns(UserWarning, match="front.json must hold"):
        gallery.add("again", cloud(9), found(), source=source)
    assert Path("out/again.png").is_file()


def test_a_missing_rerun_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rerun", None)
    with pytest.raises(InputError, match=r"pip install .\.\[rerun\]"):
        Gallery(Path(), GRID, rerun=True)


def test_trails_are_not_joined_to_each_other():
    first, second = (np.array([[2.0, y, 0], [5, y, 0], [8, y, 0]]) for y in (-3, 3))
    alone = np.zeros((1, 3))

    def drawn(*trails):
        return np.asarray(birds_eye(np.zeros((0, 3)), [], GRID, "", [(t, WHITE) for t in trails]))

    together, *apart = (drawn(*t) != drawn() for t in ([first, alone, second], [first], [second]))
    assert apart[0].any() and np.array_equal(together, apart[0] | apart[1])
