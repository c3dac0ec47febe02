from pathlib import Path

import numpy as np
import pytest

from pillars import InputError
from pillars.io.pose_files import pose_row, read_poses
from tests.drives import pose_at

POSES = np.array([pose_at(time, turning=0.5) for time in range(3)])
KITTI = "".join(map(pose_row, POSES))
TUM = "".join(f"{t}.0 {6 * t} 0 0 0 0 {np.sin(t / 4)} {np.cos(t / 4)}\n" for t in range(3))


def read(text):
    Path("poses.txt").write_bytes(text.encode())
    return read_poses(Path("poses.txt"))


@pytest.mark.parametrize("text", [KITTI, TUM])
@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff# poses\r\n" + text.replace("\n", " \r\n\r\n"),
        lambda text: "time,x,y\n" + text.replace(" ", ",") + ",,,\n",
        lambda text: text.replace(" ", ", "),
        lambda text: text.replace(" ", ";").replace(".", ","),
        lambda text: text.replace(" ", "\t"),
    ],
)
def test_both_formats_as_people_save_them(text, saved):
    np.testing.assert_allclose(read(saved(text)).poses, POSES, atol=1e-8)


def test_poses_between_two_times_and_none_far_beyond():
    poses, known = read(TUM).timed.at(np.array([0.5, 2.05, 3.0]))
    np.testing.assert_allclose(poses[0], pose_at(0.5, turning=0.5), atol=1e-8)
    assert known.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no poses"),
        (KITTI + "1 2 3\n", "line 4 has 3 numbers"),
        (KITTI.replace("6.000000000", "nan"), "line 2: nan is not a number"),
        ("1 0 0 0 1 0 0 0 1 5 6 7\n", "line 1: that is no rotation"),
        ("1 0 0 0 0 0 0 1\n0.5 0 0 0 0 0 0 1\n", "line 2: time runs backwards"),
        ("1 0 0 0 0.1 0.2 3 0\n", "no unit quaternion"),
        ("".join(f"1 0 0 0 0 1 0 0 0 0 1 {z}\n" for z in range(9)), "as a camera's do"),
    ],
)
def test_a_bad_file_is_refused_by_line(text, message):
    with pytest.raises(InputError, match=message):
        read(text)
