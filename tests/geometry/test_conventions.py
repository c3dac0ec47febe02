import numpy as np
import pytest

from pillars import load_settings
from pillars.geometry.conventions import Verdict, better_convention, converted
from tests.helpers import assert_same_boxes, reader_of

X, Y, Z, LENGTH, WIDTH, HEIGHT, YAW = range(7)
FAULTS = {
    ("degrees",): lambda b: {YAW: np.degrees(b[YAW])},
    ("radians",): lambda b: {YAW: np.radians(b[YAW])},
    ("clockwise",): lambda b: {YAW: -b[YAW]},
    ("wlh",): lambda b: {LENGTH: b[WIDTH], WIDTH: b[LENGTH]},
    ("quarter_turn",): lambda b: {YAW: b[YAW] - np.pi / 2},
    ("bottom",): lambda b: {Z: b[Z] - b[HEIGHT] / 2},
    ("top",): lambda b: {Z: b[Z] + b[HEIGHT] / 2},
    ("clockwise", "quarter_turn"): lambda b: {YAW: -b[YAW] - np.pi / 2},
    ("degrees", "bottom"): lambda b: {YAW: np.degrees(b[YAW]), Z: b[Z] - b[HEIGHT] / 2},
    ("the labels' y axis is mirrored",): lambda b: {Y: -b[Y], YAW: -b[YAW]},
    ("hwl",): lambda b: {LENGTH: b[HEIGHT], HEIGHT: b[LENGTH]},
    ("the labels are in millimetres",): lambda b: {n: b[n] * 1000 for n in range(YAW)},
}


def planted(boxes, names):
    wrong = boxes.astype(float)
    for column, values in FAULTS[names](boxes.T.astype(float)).items():
        wrong[:, column] = values
    return wrong


@pytest.fixture(scope="module", params=["simulated", "kitti"])
def frames(request):
    if request.param == "kitti":
        reader = reader_of("kitti", request.getfixturevalue("data") / "kitti", "train")
    else:
        settings = load_settings("dataset.train_scenes=6")
        reader = settings.reader(settings.task(), "train")
    chosen = range(0, len(reader), len(reader) // 30 + 1)
    return [(reader.points(index), reader.objects(index).boxes) for index in chosen]


@pytest.mark.parametrize("names", FAULTS, ids=" ".join)
def test_a_planted_fault_is_named_and_undone(frames, names):
    verdict = better_convention((points, planted(boxes, names)) for points, boxes in frames)
    assert verdict.names == names
    boxes = frames[0][1]
    assert_same_boxes(verdict.apply(planted(boxes, names)), boxes, 1e-4)


def test_sound_labels_are_not_accused_however_few(frames):
    assert better_convention(frames) is None
    assert not any(better_convention([frame]) for frame in frames)
    assert better_convention([]) is None
    assert (
        better_convention([(np.zeros((0, 4)), frames[0][1]), (frames[0][0], np.zeros((0, 7)))])
        is None
    )


@pytest.mark.parametrize(
    ("current", "found", "remedy"),
    [
        ([], ("wlh",), "dataset.convention=[wlh]"),
        (["degrees"], ("bottom",), "dataset.convention=[degrees,bottom]"),
        (["bottom", "wlh"], ("top",), "dataset.convention=[wlh]"),
        (["degrees"], ("radians",), "dataset.convention=[]"),
        (None, ("wlh",), "Mend the label files."),
        ([], ("the labels are in millimetres",), "Mend the label files."),
    ],
)
def test_the_remedy_allows_for_the_present_setting(current, found, remedy):
    assert Verdict(found, 9, 8, 0, 2.0).message(current).endswith(remedy)


def test_no_convention_changes_nothing():
    boxes = np.random.default_rng(0).normal(size=(5, 7)).astype(np.float32)
    assert (converted(boxes, []) == boxes).all()


def test_two_boxes_among_many_are_no_evidence(frames):
    def mirrored(number, boxes):
        boxes = boxes.copy()
        boxes[: 2 * (number == 0), YAW] *= -1
        return boxes

    steep = sorted(frames, key=lambda frame: -np.abs(np.sin(2 * frame[1][:2, YAW])).min(initial=1))
    assert better_convention((p, mirrored(n, b)) for n, (p, b) in enumerate(steep)) is None
