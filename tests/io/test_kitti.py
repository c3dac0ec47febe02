from pathlib import Path

import numpy as np
import pytest

from pillars import InputError
from pillars.io.kitti import KittiObjects
from tests.helpers import assert_same_boxes, reader_of

ROW = "Car 0.00 0 1.85 387.63 181.54 423.81 203.12 1.67 1.87 3.69 -16.53 2.39 58.49 1.57"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{ROW}\n\nCar 0 0 1", "line 3: 4 columns"),
        (ROW.replace("1.85", "1,85"), "line 1: 1,85 is not a number"),
        (ROW.replace("1.85", "nan"), "line 1: nan is not a number"),
        (ROW.replace("3.69", "0"), "line 1: a box's sizes"),
    ],
)
def test_a_bad_row_is_named_with_its_line(text, message):
    Path("label.txt").write_text(text)
    with pytest.raises(InputError, match=f"label.txt, {message}"):
        KittiObjects.read(Path("label.txt"))


def test_results_are_written_as_the_benchmark_wants_them(kitti):
    calibration = reader_of("kitti", kitti, "val").calibration(0)
    box = np.array([[20, 3, -1, 3.9, 1.6, 1.5, 8.382141 - np.pi / 2]])
    Path("result.txt").write_text(
        calibration.camera_objects(box, ["Car"], np.array([0.5])).text(scored=True)
    )
    rows = KittiObjects.read(Path("result.txt"), scored=True)
    np.testing.assert_allclose(
        rows.camera_boxes, [[1.5, 1.6, 3.9, -3, 1.67, 19.73, -2.098956]], atol=1e-6
    )
    assert rows.alpha[0] == pytest.approx(-2.098956 + np.arctan2(3, 19.73), abs=1e-5)
    assert_same_boxes(calibration.lidar_boxes(rows), box, 1e-5)
