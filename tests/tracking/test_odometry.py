import numpy as np
import pytest

from benchmarks.cars import nuscenes_cars
from pillars import SensorFit
from pillars.geometry.poses import transform
from pillars.tracking.odometry import BARE, UNLIKE, Odometry
from tests.drives import pose_at, scan

pytest.importorskip("small_gicp")


@pytest.mark.parametrize(("speed", "seconds", "pitch"), [(6, 0.1, 0), (25, 0.2, 0), (8, 0.5, 25)])
def test_it_finds_the_motion_from_the_first_step_on(speed, seconds, pitch):
    mount = SensorFit(pitch=pitch).model_from_cloud()
    odometry, poses = Odometry(mount), [pose_at(n * seconds, speed, 0.3) @ mount for n in range(4)]
    steps = [odometry(scan(pose, n), seconds) for n, pose in enumerate(poses)][1:]
    assert not any(step.fault for step in steps)
    true = np.linalg.inv(poses[:-1]) @ poses[1:]
    np.testing.assert_allclose([step.pose for step in steps], true, atol=0.03)


def test_a_fixed_sensor_does_not_move_with_a_passing_lorry():
    odometry, side = Odometry(), np.random.default_rng(0).uniform([0, 5, -1], [14, 5, 2], (3000, 3))
    for number in range(6):
        cloud = np.vstack([scan(np.eye(4), number)[:, :3], transform(side, pose_at(number / 10))])
        assert np.array_equal(odometry(cloud, 0.1).pose, np.eye(4))


def test_a_failure_says_which_kind_it_is():
    odometry = Odometry()
    clouds = [
        scan(np.eye(4)),
        scan(np.eye(4), street=1),
        scan(np.eye(4))[10_000:],
        np.zeros((0, 4)),
    ]
    assert [odometry(cloud, 0.1).fault for cloud in clouds][1:] == [UNLIKE, BARE, BARE]


def test_real_keyframes_half_a_second_apart_give_nuscenes_own_motion(data):
    reader, clouds, _ = nuscenes_cars(["scene-0523"])
    poses, odometry = np.array([reader.keyframe(n)["pose"] for n in range(40)]), Odometry()
    steps = np.array([odometry(cloud, 0.5).pose for cloud in clouds])[1:]
    errors = np.linalg.norm((steps - np.linalg.inv(poses[:-1]) @ poses[1:])[:, :3, 3], axis=1)
    assert np.median(errors) < 0.05 and errors.max() < 0.25
