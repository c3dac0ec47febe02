import math

import numpy as np

from pillars.geometry.poses import make_poses, merge_sweeps, yaw_quaternions

NOTHING = np.zeros((0, 3), np.float32)


def merged(earlier_points, position, yaw):
    poses = np.stack([np.eye(4), make_poses(yaw_quaternions(np.array(yaw)), position)])
    return merge_sweeps([NOTHING, np.array(earlier_points, np.float32)], poses, [0, 0.05], 1.0)


def test_a_sweep_from_a_turned_sensor():
    np.testing.assert_allclose(
        merged([[2, 0, 0]], [1, 0, 0], math.pi / 2), [[1, 2, 0, 0.05]], atol=1e-6
    )


def test_the_vehicle_is_cut_out_in_each_sweeps_own_frame():
    roof, real = [0.9, 0.9, 0], [5.2, 0, 0]
    np.testing.assert_allclose(
        merged([roof, real], [-5, 0, 0], 0.0), [[0.2, 0, 0, 0.05]], atol=1e-6
    )
