import numpy as np

from pillars import Detections, track_offline
from tests.drives import THINGS, by_thing, detected, true_boxes
from tests.tracking.test_tracker import cars, online


def test_short_gaps_are_filled():
    frames = detected(np.arange(40) / 10, hidden=lambda _, time: 1.5 < time < 2.5)
    assert [len(rows) for rows in by_thing(frames, track_offline(frames))] == [40] * 3


def test_broken_tracks_are_joined_with_one_size_and_a_parked_one_is_filled():
    frames = detected(np.arange(60) / 10, hidden=lambda _, time: 1.95 < time < 4.15)
    assert [len(set(rows[:, 1])) for rows in by_thing(frames, online(frames))] == [2, 1, 2]
    for rows, thing in zip(by_thing(frames, track_offline(frames)), THINGS, strict=True):
        assert len(rows) == (60 if not thing[7:].any() else 38) and len(set(rows[:, 1])) == 1
        assert np.ptp(rows[:, 5:8], axis=0).max() == 0
        np.testing.assert_allclose(rows[0, 5:8], thing[3:6], atol=0.03)


def test_paths_are_smoothed_and_a_parked_car_stands_still():
    frames = detected(np.arange(50) / 10, noise=0.12)
    moving, parked, _ = by_thing(frames, track_offline(frames))
    errors = moving[:, 2:4] - [true_boxes(time)[0, :2] for time in moving[:, 0]]
    assert errors.std() < 0.06
    assert np.ptp(parked[:, 2:9], axis=0).max() < 1e-6 and not parked[:, 9:].any()


def test_a_car_that_waits_and_drives_off_is_not_held():
    places = np.r_[np.zeros(150), np.arange(1, 13) ** 2 / 80]
    tracked = track_offline([(cars((x, 5)), None, n / 10) for n, x in enumerate(places)])
    np.testing.assert_allclose([found.boxes[0, 0] for found in tracked], places, atol=0.4)


def test_what_flickers_is_dropped():
    random, frames = np.random.default_rng(0), detected(np.arange(30) / 10)
    flickers = (cars(random.uniform(100, 900, 2), score=0.7) for _ in frames)
    noisy = [
        (Detections.join([f, more]), *rest)
        for (f, *rest), more in zip(frames, flickers, strict=True)
    ]
    assert [len(found) for found in track_offline(noisy)] == [3] * 30
    assert [len(found) for found in track_offline(noisy, 0)] == [4] * 30


def test_no_frames_and_no_boxes():
    assert track_offline([]) == []
    assert [found.ids.tolist() for found in track_offline([(cars(), None, 0)])] == [[]]
