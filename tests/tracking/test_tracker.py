import pickle
from dataclasses import replace

import numpy as np
import pytest

from pillars import Detections, InputError, SensorFit, Tracker, track_offline
from pillars.geometry import wrap_angle
from pillars.geometry.poses import transform, yaw_pose
from tests.drives import NAMES, THINGS, by_thing, detected


def online(frames, **options):
    tracker = Tracker(**options)
    return [tracker(*frame) for frame in frames]


def cars(*places, score=0.8, velocity=None):
    boxes = np.array([[x, y, -1, 4, 1.8, 1.5, 0] for x, y in places], np.float32).reshape(-1, 7)
    count = len(boxes)
    return Detections(boxes, np.full(count, score), np.zeros(count, int), NAMES, velocity)


@pytest.mark.parametrize("run", [online, track_offline])
@pytest.mark.parametrize("rate", [2, 5, 10, 20])
def test_each_thing_has_one_id_its_velocity_and_a_steady_heading_at_any_rate(rate, run):
    random = np.random.default_rng(rate)
    times = (np.arange(4 * rate) + random.uniform(-0.2, 0.2, 4 * rate)) / rate
    frames = detected(np.delete(times, [4]), seed=rate)
    things = by_thing(frames, run(frames))
    assert len({rows[0, 1] for rows in things}) == 3
    for rows, thing in zip(things, THINGS, strict=True):
        assert len(rows) == len(frames) and len(set(rows[:, 1])) == 1
        assert np.abs(wrap_angle(rows[:, 8] - thing[6])).max() < 0.15
        assert np.abs(rows[rows[:, 0] > 2, 9:].mean(0) - thing[7:]).max() < 0.3


def test_an_id_outlasts_an_occlusion_and_frames_with_no_boxes():
    frames = detected(np.arange(40) / 10, hidden=lambda _, time: 1.5 < time < 2.5)
    assert all(len(set(rows[:, 1])) == 1 for rows in by_thing(frames, online(frames)))


def test_a_wrong_class_or_a_second_one_changes_nothing():
    frames = detected(np.arange(20) / 10)
    frames[8] = replace(frames[8][0], labels=np.array([1, 1, 0])), *frames[8][1:]
    twins = replace(frames[12][0], labels=np.array([1, 1, 0]), scores=np.full(3, 0.6))
    frames[12] = Detections.join([frames[12][0], twins]), *frames[12][1:]
    assert all(sorted(found.names) == ["Car", "Car", "Pedestrian"] for found in online(frames))


def test_the_models_velocity_tells_a_fast_car_from_its_neighbour():
    """At 2 Hz, each car is next seen right where the one ahead was."""
    velocity = np.tile([20.0, 0], (3, 1))
    frames = [
        (cars(*((10 * (n + place), 0) for place in range(3)), velocity=velocity), None, n / 2)
        for n in range(4)
    ]
    for found in online(frames):
        assert found.ids[found.boxes[:, 0].argsort()].tolist() == [1, 2, 3]
        np.testing.assert_allclose(found.velocity, velocity, atol=2)


def test_a_weak_box_that_comes_once_shows_only_under_a_lowered_threshold():
    frames = [(cars((9, 9), score=0.3), None, 0.0), (cars(), None, 0.1)]
    assert [len(found) for found in online(frames)] == [0, 0]
    assert len(online(frames, score_threshold=0.01)[0]) == 1


def test_the_sensors_own_vehicle_is_not_tracked_but_one_under_a_mast_is():
    poses = np.tile(np.eye(4), (9, 1, 1))
    poses[:, 0, 3] = np.arange(9)
    assert not len(online([(cars((0.3, 0)), pose, n / 10) for n, pose in enumerate(poses)])[-1])
    assert len(online([(cars((0.3, 0)), None, n / 10) for n in range(9)])[-1]) == 1


@pytest.mark.parametrize("run", [online, track_offline])
@pytest.mark.parametrize("world", ["map", "camera", "tilted"])
def test_any_world_and_any_mount_give_the_same_tracks(world, run):
    frames = detected(np.arange(15) / 10)
    expected, move, fit = run(frames), yaw_pose(1.0), SensorFit(1, (0, 0, 0), 0, 0, 0)
    move[:3, 3] = 456_789, 5_432_100, 310
    if world == "camera":
        move = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])
    if world == "tilted":  # the world is then the sensor's first frame
        fit = replace(fit, pitch=20, roll=-9)
        move = np.linalg.inv(fit.model_from_cloud())
    mount = fit.model_from_cloud()
    changed = [(fit.detections_in_cloud_frame(f), move @ p @ mount, t) for f, p, t in frames]
    for found, plain in zip(run(changed), expected, strict=True):
        own = fit.detections_in_cloud_frame(plain)
        assert found.ids.tolist() == plain.ids.tolist()
        np.testing.assert_allclose(
            transform(found.boxes[:, :3], mount), plain.boxes[:, :3], atol=1e-3
        )
        np.testing.assert_allclose(wrap_angle(found.boxes[:, 6] - own.boxes[:, 6]), 0, atol=1e-3)
        np.testing.assert_allclose(found.velocity, own.velocity, atol=1e-2)
        if world == "tilted":
            np.testing.assert_allclose(abs((found.rotations * own.rotations).sum(1)), 1, atol=1e-4)


def test_memory_is_flat_over_ten_thousand_frames():
    tracker, random, sizes = Tracker(), np.random.default_rng(0), []
    for number in range(10_000):
        tracker(cars(*random.uniform(-50, 50, (3, 2)), (number % 50, 60)), None, number / 10)
        if number % 1000 == 999:
            sizes.append(len(pickle.dumps(tracker)))
    assert max(sizes) < 2 * sizes[0]


def test_bad_input_is_named_and_changes_nothing():
    tracker = Tracker()
    tracker(cars((5, 5)), None, 1.0)
    for arguments, message in [
        ((cars(), None, 0.9), "Time must rise"),
        ((cars(), None, np.nan), "number of seconds"),
        ((cars(), 2 * np.eye(4), 2), "rigid"),
        ((cars((np.nan, 0)), None, 2), "not finite"),
        ((cars((0, 0), score=7.0), None, 2), "logits"),
        ((cars(*[(0, 0)] * 5001), None, 2), "up to 5,000"),
    ]:
        with pytest.raises(InputError, match=message):
            tracker(*arguments)
    assert tracker(cars((5, 5)), None, 1.1).ids.tolist() == [1]
