from dataclasses import replace

import numpy as np
import pytest

from benchmarks.remounting import remounted, street_tile
from pillars import InputError, SensorFit, load_settings, read_points
from pillars.checkpoint import Checkpoint
from pillars.grid import Grid
from pillars.sensor import RecordingFit
from pillars.sensor.fit import AS_IT_IS
from pillars.sensor.profile import evenly, with_sensor_stats
from pillars.simulation.samples import simulated_clouds
from tests.helpers import reader_of

NO_BOXES = np.zeros((0, 3))


@pytest.fixture(scope="module")
def streets():
    settings = load_settings()
    reader = settings.reader(settings.task(), "val")
    return [reader.points(index) for index in range(12)]


@pytest.fixture(scope="module")
def task(streets):
    return with_sensor_stats(load_settings().task(), streets[:6])


def fit_of(task, points, **stated):
    return RecordingFit(task, [points], SensorFit(**stated)).fit


def test_simulated_frames_are_left_alone(task, streets):
    assert {fit_of(task, points) for points in streets} == {AS_IT_IS}


def test_kitti_frames_are_left_alone(data, imported):
    task = Checkpoint.load(imported).blueprint.task
    readers = [reader_of("kitti", data / "kitti", split) for split in ("train", "val")]
    fits = [fit_of(task, reader.points(n)) for reader in readers for n in range(len(reader))]
    assert len(fits) == 158 and set(fits) == {AS_IT_IS}


@pytest.mark.parametrize("model", ["dataset.sweeps=1", "experiment=nuscenes_small"])
def test_nuscenes_frames_are_left_alone(data, model):
    scenes = ["scene-0523", "scene-0916"]
    reader = reader_of("nuscenes", data / "nuscenes", scenes, model, "dataset.sweeps=1")
    clouds = [reader.points(index) for index in range(len(reader))]
    task = with_sensor_stats(reader.split.task, evenly(clouds, 16))
    assert {fit_of(task, points) for points in clouds} == {AS_IT_IS}


@pytest.mark.parametrize("seed", range(8))
def test_any_mount_unit_and_scale_is_recovered(task, streets, seed):
    random = np.random.default_rng(seed)
    pitch, roll = random.uniform(6, 18, 2) * random.choice([-1, 1], 2)
    lift, scale = random.uniform(-6, 6), random.choice([1, 100, 1000])
    top = random.choice([100, 255, 65535])
    change = {"pitch": pitch, "roll": roll, "shift": (0, 0, lift), "scale": scale}
    fit = fit_of(task, remounted(streets[seed], NO_BOXES, intensity=top, **change)[0])
    assert (fit.pitch, fit.roll, fit.z_offset) == pytest.approx((pitch, roll, -lift), abs=0.1)
    assert (fit.units, fit.intensity_factor) == pytest.approx((1 / scale, 1 / top))


def test_stated_parts_are_kept_and_the_rest_estimated(task, streets):
    fit = fit_of(task, streets[0] * [1, 1, 1, 255] + [0, 0, 3, 0], z_offset=-2.0)
    assert (fit.z_offset, fit.intensity_factor) == pytest.approx((-2, 1 / 255))


def test_a_scan_that_reaches_past_a_small_range_is_no_map_but_a_tile_is(task):
    scan = next(simulated_clouds(load_settings("dataset=waymo").task())).numpy()[:, :4]
    small = replace(task, grid=Grid([-8, -8, -3, 8, 8, 1], 0.1))
    for model in (task, small):
        assert not fit_of(model, scan).windows and fit_of(model, scan).centre == (0, 0, 0)
        assert fit_of(model, street_tile([scan], 2, 2)).windows


def test_real_sensors_indoors_are_not_levelled_by_a_wall(data, imported):
    task = Checkpoint.load(imported).blueprint.task
    room = read_points(data / "custom/labelcloud/pointclouds/exemplary.ply")[:, :3]
    recording = RecordingFit(task, [np.pad(room, ((0, 0), (0, 1)))], SensorFit())
    assert not recording.has_ground and not recording.fit.moves_points


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: p * [1e-5, 1e-5, 1, 1] + [8.4, 49, 115, 0], "longitude and latitude"),
        (lambda p: p[:, [1, 2, 0, 3]], "z does not seem to point up"),
        (lambda p: np.random.default_rng(0).uniform(-1e6, 1e6, p.shape), "too sparse"),
    ],
)
def test_nonsense_is_refused_with_its_cause(task, streets, change, cause):
    with pytest.raises(InputError, match=cause):
        fit_of(task, change(streets[0].astype(float)))
