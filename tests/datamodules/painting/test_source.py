import json
import pickle
import subprocess
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pillars import load_settings, read_points
from pillars.datamodules.augmentation.database import ObjectDatabase
from pillars.datamodules.painted_files import FilePainter
from pillars.datamodules.painting import painted_classes, point_scores
from pillars.datamodules.survey import Survey
from pillars.errors import InputError
from pillars.geometry import points_in_boxes
from tests.helpers import copy_of, reader_of

WITH_IMAGES = "000000", "000001", "000002", "000003"
RGB = "dataset.fields=[x,y,z,intensity,paint_red,paint_green,paint_blue]"
PALETTE = []  # what `by_colour` has learnt


def colours(image):
    return image / 255


def by_colour(image):
    return np.abs(image[:, :, None] - np.array(PALETTE, np.int16)).sum(3).argmin(2)


def real_frames(data):
    segmenter = f"dataset.painting.segmenter={__name__}.colours"
    return reader_of("kitti", data / "kitti", WITH_IMAGES, RGB, segmenter)


def test_real_points_take_the_colour_of_their_pixel(data):
    reader = real_frames(data)
    for index, name in enumerate(WITH_IMAGES):
        lines = (data / f"kitti/training/calib/{name}.txt").read_text().split("\n")
        matrix = {
            k: np.array(v, float).reshape(3, -1) for k, *v in map(str.split, filter(None, lines))
        }
        points = reader.points(index)
        rectified = (
            matrix["R0_rect:"]
            @ matrix["Tr_velo_to_cam:"]
            @ np.c_[points[:, :3], np.ones(len(points))].T
        )
        u, v, depth = matrix["P2:"] @ np.r_[rectified, [np.ones(len(points))]]
        image = np.array(Image.open(data / f"kitti/training/image_2/{name}.png"))
        expected = image[(v / depth).astype(int), (u / depth).astype(int)] / 255
        np.testing.assert_allclose(points[:, 4:], expected, atol=1e-6)


def test_real_objects_points_fall_in_their_labelled_image_boxes(data):
    reader, inside = real_frames(data), []
    for index in range(len(reader)):
        rows, points = reader.labels(index), reader.points(index)
        rows, (camera,) = rows.take(rows.names != "DontCare"), reader.cameras(index)
        owned = points_in_boxes(points, reader.objects(index).boxes)
        for own, (left, top, right, bottom) in zip(
            owned, rows.image_boxes.astype(int), strict=True
        ):
            mask = np.zeros(camera.size[::-1], int)
            mask[top : bottom + 1, left : right + 1] = 1
            inside += point_scores(points[own], [(camera, mask)], ["out", "in"])[:, 1].tolist()
    assert len(inside) > 2000 and np.mean(inside) > 0.98


def test_real_edges_agree_best_with_the_image_where_they_are_painted(data):
    """Along a scan line, reflectance and brightness tend to change at the same places."""
    reader, agreement = real_frames(data), defaultdict(float)
    for index in range(len(reader)):
        points, (camera,) = reader.points(index), reader.cameras(index)
        image = colours(np.array(Image.open(reader.root / camera.image)))
        for shift in [(0, 0), (6, 0), (-6, 0), (0, 6), (0, -6)]:
            moved = np.c_[np.eye(3, 2), [*shift, 1]] @ camera.image_from_lidar
            light = point_scores(points, [(replace(camera, image_from_lidar=moved), image)], "rgb")
            both = np.c_[light.sum(1), points[:, 3]][light.any(1)]
            agreement[shift] += np.corrcoef((both[4:] - both[:-4]).T)[0, 1]
    assert max(agreement, key=agreement.get) == (0, 0)


_DEVKIT = """
import json, sys
from nuscenes import NuScenes
tables = NuScenes("v1.0-mini", sys.argv[1], verbose=False)
data = tables.get("sample", sys.argv[2])["data"]
pixels = {
    tables.get("sample_data", token)["filename"]:
    tables.explorer.map_pointcloud_to_image(data["LIDAR_TOP"], token)[0][:2].tolist()
    for channel, token in data.items() if channel.startswith("CAM")
}
print(json.dumps(pixels))
"""


def test_real_nuscenes_cameras_project_as_the_devkit_does(data, kits):
    root = Path("root").absolute()
    (root / "samples").mkdir(parents=True)
    for folder in ("v1.0-mini", "maps", "samples/LIDAR_TOP"):
        (root / folder).symlink_to(data / "nuscenes" / folder)
    reader = reader_of("nuscenes", root, ["scene-0523"], "dataset.sweeps=1")
    cameras = reader.cameras(20)
    for camera in cameras:  # the devkit opens the images, which the real data lacks
        (root / camera.image).parent.mkdir()
        Image.new("L", camera.size).save(root / camera.image)
    printed = subprocess.check_output([kits, "-c", _DEVKIT, root, reader.ids[20]])
    points = read_points(root / reader.keyframe(20)["file"].decode())
    assert len(cameras) == 6
    for camera in cameras:
        theirs = np.array(json.loads(printed)[camera.image]).T
        _, rows, columns = camera.pixels(points, np.multiply(camera.size[::-1], 100))
        ours = np.c_[columns, rows] / 100
        assert 0 <= len(ours) - len(theirs) < 0.1 * len(ours)  # it leaves out a rim
        assert np.abs(theirs[::20, None] - ours).max(2).min(1).max() < 0.1


def share_painted_rightly(reader):
    task, right = reader.split.task, []
    classes = painted_classes(task.points.fields)
    for frame in map(reader.frame, range(min(len(reader), 3))):
        objects = frame.objects.take(frame.objects.labels >= 0)
        scores = frame.points[:, 4 : 4 + len(classes)]
        for label, own in zip(
            objects.labels, points_in_boxes(frame.points, objects.boxes), strict=True
        ):
            painted = scores[own & scores.any(1)].argmax(1)
            right += (painted == classes.index(task.class_names[label].lower())).tolist()
    assert len(right) > 300
    return np.mean(right)


def test_simulated_maps_paint_objects_with_their_class(kitti, nuscenes):
    settings = load_settings("painting=kitti")
    readers = [
        settings.reader(settings.task(), "val"),
        reader_of("kitti", kitti, "val", "painting=kitti"),
        reader_of("nuscenes", nuscenes, "val", "painting=nuscenes", "dataset.sweeps=1"),
    ]
    assert min(map(share_painted_rightly, readers)) > 0.8


def test_a_segmenter_paints_as_its_maps_would_and_new_weights_renew_the_database(kitti):
    def database(reader):
        objects = ObjectDatabase(reader, Survey.of(reader).key, 5)
        return np.concatenate([objects.points(number) for number in objects.of_class(0)])

    saved = reader_of("kitti", kitti, "val", "painting=kitti")
    palette = Image.open(kitti / saved.cameras(0)[0].image).getpalette()
    PALETTE[:] = np.reshape(palette, (-1, 3))[:4]
    settings = ["painting=kitti", f"dataset.painting.segmenter={__name__}.by_colour"]
    segmented = reader_of("kitti", kitti, "val", *settings)
    PALETTE[:] = PALETTE[::-1]
    assert np.array_equal(pickle.loads(pickle.dumps(segmented)).points(1), saved.points(1))
    assert database(segmented)[:, 4:].mean(0).argmax() == 1
    assert database(reader_of("kitti", kitti, "val", *settings))[:, 4:].mean(0).argmax() == 2


def test_prediction_paints_as_training_does(kitti, nuscenes):
    for name, root in (("kitti", kitti), ("nuscenes", nuscenes)):
        plain = ["dataset.sweeps=1", "dataset.ego_radius=0"]
        reader = reader_of(name, root, "val", f"painting={name}", *plain)
        form = reader.split.task.points
        painter = FilePainter(form.sensor_fields, form.columns, cache=reader.split.cache)
        path = (
            reader.point_file(1) if name == "kitti" else root / reader.keyframe(1)["file"].decode()
        )
        painted = painter(read_points(path, painter.stored_fields), path)
        assert np.array_equal(painted, reader.points(1)[:, : len(form.sensor_fields)])
        with pytest.raises(InputError, match="has no camera"):
            painter(painted, Path("elsewhere.bin"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Path.unlink, "Painting needs .*image_2"),
        (lambda path: path.write_bytes(path.read_bytes()[:-400]), "cannot be read"),
        (lambda path: Image.open(path).convert("RGB").save(path), "is in colour"),
    ],
)
def test_a_bad_map_is_named_before_training(kitti, fault, message):
    maps = copy_of(kitti / "scores")
    fault(maps / "training/image_2/000007.png")
    with pytest.raises(InputError, match=message):
        reader_of("kitti", kitti, "val", "painting=kitti", f"dataset.painting.maps={maps}")
