import numpy as np
import pytest
import torch

from benchmarks.remounting import mount_rotation, remounted
from pillars import Detections, InputError, SensorFit
from pillars.geometry.poses import rotation_matrices
from pillars.sensor.intensity import matched, quantiles_of
from pillars.task import PointFormat
from tests.helpers import XYZI, assert_same_boxes, cloud


@pytest.mark.parametrize("seed", range(5))
def test_points_go_to_the_models_frame_and_boxes_come_back(seed):
    random = np.random.default_rng(seed)
    pitch, roll, lift = *random.uniform(-30, 30, 2), random.uniform(-6, 6)
    boxes = np.column_stack([cloud(20, seed)[:, :3], random.uniform(0.5, 3, (20, 4))])
    change = {"pitch": pitch, "roll": roll, "shift": (0, 0, lift), "scale": 100}
    points, centres = remounted(cloud(50), boxes[:, :3], intensity=255, **change)
    fit = SensorFit("cm", pitch=pitch, roll=roll, z_offset=-lift, intensity_factor=1 / 255)
    assert np.allclose(fit.apply(torch.tensor(points), PointFormat(XYZI)), cloud(50), atol=1e-4)

    found = fit.detections_in_cloud_frame(Detections(boxes, np.ones(20), np.zeros(20, int), ("a",)))
    assert np.allclose(found.boxes[:, :6], np.hstack([centres, boxes[:, 3:6] * 100]), atol=1e-2)
    expected = np.array([mount_rotation(pitch, roll, np.degrees(yaw)) for yaw in boxes[:, 6]])
    assert np.allclose(rotation_matrices(found.rotations), expected, atol=1e-5)
    assert np.allclose(found.boxes[:, 6], np.arctan2(*expected[:, 1::-1, 0].T), atol=1e-5)
    assert_same_boxes(fit.in_model_frame(found.boxes), boxes, 1e-4)
    assert SensorFit(**fit.to_plain()) == fit


def test_matching_quantiles_is_interpolation():
    values, trained = np.random.default_rng(0).gamma(2, 30, 500), np.linspace(0, 1, 21) ** 2
    ours = matched(torch.tensor([*values, np.nan]), quantiles_of(values), trained)
    assert np.allclose(ours[:-1], np.interp(values, quantiles_of(values), trained))
    assert ours[-1].isnan()


@pytest.mark.parametrize(
    "part",
    [{"units": "yards"}, {"units": 0}, {"pitch": np.nan}, {"intensity_factor": -1}, {"turns": 5}],
)
def test_a_bad_part_is_named(part):
    with pytest.raises(InputError, match=next(iter(part))):
        SensorFit(**part)
