"""Folders from tilted sensors, on several intensity scales, and in odometry's coordinates."""

import numpy as np
import pytest

from benchmarks.remounting import mount_rotation, remounted
from pillars import read_points, read_scores
from tests.datamodules.folder.test_reader import derived, rewrite
from tests.helpers import QUIET, assert_same_boxes, copy_of


def frames_of(root, *overrides):
    """-> the task, and the training frames."""
    settings = derived(root, *overrides)
    reader = settings.reader(settings.task(), "train")
    reader.prepare_points()
    return settings.task(), [reader.frame(index) for index in range(len(reader))]


def test_a_tilted_sensor_is_levelled_with_its_labels(folder):
    def tilted_boxes(boxes):
        heading = mount_rotation(20, 5)[:2, :2] @ [np.cos(boxes[:, 6]), np.sin(boxes[:, 6])]
        centres = boxes[:, :3] @ mount_rotation(20, 5).T
        return np.column_stack([centres, boxes[:, 3:6], np.arctan2(*heading[::-1])])

    root = rewrite(
        copy_of(folder), lambda p: remounted(p, p[:0, :3], pitch=20, roll=5)[0], tilted_boxes
    )
    for ours, level in zip(frames_of(root)[1], frames_of(folder)[1], strict=True):
        assert_same_boxes(ours.objects.boxes, level.objects.boxes, 0.05)


def test_intensity_comes_to_one_scale(folder):
    root = rewrite(copy_of(folder))
    np.save(file := root / "points/000004.npy", read_points(file) * [1, 1, 1, 1 / 255])
    for ours, same in zip(frames_of(root)[1], frames_of(folder)[1], strict=True):
        assert np.allclose(ours.points, same.points, atol=1e-3)


def test_a_drive_in_odometry_gets_the_pillars_of_one_scan(run, folder):
    root = rewrite(copy_of(folder))
    for number, label in enumerate(sorted(root.glob("labels/*.csv"))):
        step = np.array([190.0 * number, 20 * number, 2 * number, 0, 0, 0, 0])
        np.save(file := root / f"points/{label.stem}.npy", read_points(file) + step[:4])
        header, *rows = (line.split(",") for line in label.read_text().splitlines())
        rows = [[row[0], *map(str, np.array(row[1:], float) + step)] for row in rows]
        label.write_text("\n".join(map(",".join, [header, *rows])))
    (task, frames), (usual, _) = frames_of(root), frames_of(folder)
    assert task.grid.pillar_size <= 1.3 * usual.grid.pillar_size
    assert max(np.abs(frame.objects.boxes[:, :3]).max() for frame in frames) < 80
    data = ["dataset=folder", f"dataset.root={root}", *QUIET]
    run("train", *data, "trainer.max_steps=2", "output=run")
    run("evaluate", *data, "checkpoint=run/checkpoints/best.ckpt", "output=again")
    assert read_scores("again")["frames"] == read_scores("run")["frames"]


def test_fine_tuning_covers_the_height_of_a_bus(data, imported):
    root = data / "custom/sustechpoints"
    task, (frame,) = frames_of(root, f"weights={imported}")
    buses = frame.objects.boxes[frame.objects.labels == task.class_names.index("Bus")]
    assert task.grid.range[5] >= (buses[:, 2] + buses[:, 5] / 2).max() - 0.1


@pytest.mark.slow
def test_the_kitti_weights_score_another_sensors_scene_with_no_setting(run, data, imported):
    scene = ["dataset=folder", f"dataset.root={data / 'custom/sustechpoints'}"]
    run("evaluate", *scene, f"checkpoint={imported}", "output=out")
    assert read_scores("out")["Car/AP"] >= 0.57
