import numpy as np
import pytest

from pillars import Grid
from pillars.diagnosis.caps import study_caps
from pillars.encoders.caps import Caps


def test_the_losses_of_a_cloud_worked_out_by_hand():
    full = [[5.5, 0.5, z] for z in (-1.5, -1, -0.5, 0)]
    cloud = np.array([*full, [7.5, 0.5, -1], [9.5, 0.5, -1]], np.float32)
    stored = study_caps([cloud], Grid([0, -8, -3, 16, 8, 1], 1), [(1, Caps(2, 2, "stop"))])[0]
    assert (stored.order, stored.pillars, stored.over) == ("stored", 3, 1)
    assert [stored.to_point_cap[-1], stored.to_pillar_cap[-1]] == pytest.approx([2 / 6, 1 / 6])
    assert stored.height_bias == pytest.approx(-0.5)
