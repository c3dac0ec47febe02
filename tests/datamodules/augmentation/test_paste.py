from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from pillars import Objects
from pillars.datamodules.augmentation import Moment, PasteObjects
from pillars.datamodules.survey import Survey
from pillars.geometry import points_in_boxes
from pillars.geometry.kernels import footprint_ious
from pillars.structures import OTHER
from tests.helpers import reader_of


def pasting(reader, **options):
    paste = PasteObjects(**options)
    paste.prepare(reader, Survey.of(reader).key)
    return lambda frame, epoch=0: paste(frame, Moment(np.random.default_rng(epoch), epoch, 10))


@pytest.mark.parametrize("vary", [None, {"flip": ["y"], "turn": 0.3, "resize": 0.1}])
def test_pasted_objects_bring_points_hit_nothing_and_stop_at_the_end(kitti, vary):
    reader = reader_of("kitti", kitti, "train")
    paste, before = pasting(reader, stop_last_epochs=2, vary=vary), reader.frame(0)
    for epoch in range(8):
        after = paste(before, epoch)
        boxes = after.objects.boxes
        assert len(boxes) > len(before.objects) + 5
        assert max(Counter(after.objects.labels).values()) <= 15
        assert np.count_nonzero(footprint_ious(boxes, boxes)) == len(boxes)
        assert (
            points_in_boxes(
                after.points,
                boxes[len(before.objects) :] + np.float32([0, 0, 0, 0.01, 0.01, 0.01, 0]),
            )
            .sum(1)
            .min()
            >= 5
        )
    assert paste(before, 8) is before


def test_a_box_wholly_inside_an_unlisted_object_collides(kitti):
    reader = reader_of("kitti", kitti, "train")
    covered = replace(reader.frame(0), objects=Objects.of([[0, 0, 0, 200, 200, 1, 0]], [OTHER]))
    assert len(pasting(reader)(covered).objects) == 1


def test_objects_land_on_the_road_plane_if_there_is_one(kitti):
    reader = reader_of("kitti", kitti, "train")
    assert reader.ground(0) @ [7, 3, -1.73, 1] == pytest.approx(0, abs=1e-6)
    for ground, slope in ((np.array([0.1, 0, -1, -1.73]), 0.1), (None, 0)):
        boxes = pasting(reader)(
            replace(reader.frame(0), objects=Objects.of(), ground=ground)
        ).objects.boxes
        np.testing.assert_allclose(
            boxes[:, 2] - boxes[:, 5] / 2, slope * boxes[:, 0] - 1.73, atol=1e-4
        )


@pytest.mark.parametrize("sweeps", [10, 1])
def test_pasted_objects_carry_the_sweeps_of_the_run(nuscenes, sweeps):
    reader = reader_of("nuscenes", nuscenes, "train", f"dataset.sweeps={sweeps}")
    empty = replace(reader.frame(0), points=np.zeros((0, 5), np.float32), objects=Objects.of())
    after = pasting(reader)(empty)
    assert len(np.unique(after.points[:, 4])) == sweeps and after.objects.velocity.any()


def test_an_object_that_many_frames_show_is_drawn_less_often_for_each(data):
    reader = reader_of("kitti", data / "kitti", "train")
    empty, counts = replace(reader.frame(0), objects=Objects.of()), []
    for favour_rare in (False, True):
        paste = pasting(reader, favour_rare=favour_rare)
        pasted = Objects.join([paste(empty, epoch % 9).objects for epoch in range(9)])
        counts.append(len(np.unique(pasted.boxes[pasted.labels == 0, 3:6], axis=0)))
    assert counts[1] > 1.2 * counts[0]


def test_each_pasted_object_gets_an_intensity_factor_of_its_own(kitti):
    reader = reader_of("kitti", kitti, "train")
    plain, varied = (pasting(reader, intensity_spread=s)(reader.frame(0)) for s in (0, 0.3))
    assert np.array_equal(plain.points[:, :3], varied.points[:, :3])
    inside = points_in_boxes(plain.points, plain.objects.boxes) & (plain.points[:, 3] > 0)
    factors = [varied.points[own, 3] / plain.points[own, 3] for own in inside if own.any()]
    assert all(np.ptp(own) < 1e-5 for own in factors)
    assert 0.1 < np.log([own[0] for own in factors]).std() < 0.4
