from pathlib import Path

import numpy as np
import pytest

from pillars import InputError, read_points


def read(*lines):
    Path("cloud.csv").write_text("\n".join(lines))
    return read_points("cloud.csv")


def test_a_column_of_text_is_left_out_and_a_typeset_minus_is_read():
    found = read("x,y,z,note,intensity", "1,\N{MINUS SIGN}2,3,as seen,0.5", "4,5,6,,0.25")
    np.testing.assert_array_equal(found, [[1, -2, 3, 0.5], [4, 5, 6, 0.25]])


@pytest.mark.parametrize("first", ["n/a,2,3,0.5", "1,2,3,#DIV/0!"])
def test_a_spoilt_first_point_is_not_taken_for_a_title(first):
    with pytest.raises(InputError, match=r"n/a|#DIV|columns"):
        read("x,y,z,intensity", first, "4,5,6,0.25")
