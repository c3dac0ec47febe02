import numpy as np
import pytest

from pillars.io.frame_times import counted_times, named_times, recordings_of


@pytest.mark.parametrize(
    "names",
    [
        ["1617181723.95", "1617181724.05", "1617181724.25"],
        ["1617181723950", "1617181724050", "1617181724250"],
        ["a/1617181723950000000", "a/1617181724050000000", "a/1617181724250000000"],
        ["1617181723_950000000", "1617181724_50000000", "1617181724_250000000"],
        [f"n008-2018-08-01-15-16-36-0400__LIDAR_TOP__161718172{n}0000" for n in (395, 405, 425)],
        ["2021-03-04-12-00-59-950", "2021-03-04-12-01-00-050", "2021-03-04-12-01-00-250"],
        ["20210304T120059.95", "20210304T120100.05", "20210304T120100.25"],
        ["bag_000000_0.950000000", "bag_000001_1.050000000", "bag_000002_1.250000000"],
    ],
)
def test_times_in_names(names):
    np.testing.assert_allclose(np.diff(named_times(names)), [0.1, 0.2], atol=1e-6)
    assert list(recordings_of(names[::-1]).values()) == [names]


def test_numbers_are_no_times_but_their_gaps_are_dropped_frames():
    names = ["0000000010", "0000000015", "0000000020", "0000000030"]
    assert named_times(names) is None
    assert counted_times(names, 2).tolist() == [0, 0.5, 1, 2]
    assert counted_times(["a", "b"], 10).tolist() == [0, 0.1]


def test_recordings_stay_apart():
    expected = {
        "bag": ["bag_000000_5.000000000", "bag_000001_5.100000000"],
        "day1": ["day1_9", "day1_10"],
        "day2": ["day2_9", "day2_10"],
        "x": ["x/a", "x/b", "x/c"],
        "y/front": ["y/1_front", "y/2_front"],
        "y/rear": ["y/1_rear", "y/2_rear"],
    }
    assert recordings_of([name for own in expected.values() for name in own][::-1]) == expected
