import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from pillars import read_scores
from pillars.geometry import points_in_boxes
from tests.helpers import QUIET, SMALL_NETWORK, copy_of, reader_of


def test_crops_and_boxes_hold_the_points_that_mmdetection3d_counted(data, kitti_labels):
    def table(name):
        return [
            line.split()
            for line in (kitti_labels / f"expected/{name}.txt").read_text().splitlines()
        ]

    reader = reader_of("kitti", data / "kitti", "train")
    cropped = {row[0]: int(row[2]) for row in table("reduced_point_counts")}
    inside = {(int(f), int(row)): int(n) for f, _, row, n in table("gt_database_point_counts")}
    for index, name in enumerate(reader.ids):
        frame = reader.frame(index)
        assert len(frame.points) == cropped[name]
        counts = points_in_boxes(frame.points, frame.objects.boxes).sum(1)
        assert counts.tolist() == [inside.get((int(name), row), 0) for row in range(len(counts))]


def test_the_standard_splits_and_image_sizes_need_no_files(kitti_labels):
    Path("root").mkdir()
    Path("root/training").symlink_to(kitti_labels / "training")
    for split in ("train", "val", "trainval"):
        reader = reader_of("kitti", "root", split, points=False)
        assert sorted(reader.ids) == (kitti_labels / f"ImageSets/{split}.txt").read_text().split()
        assert not reader.subset
    sizes = {
        name: (int(w), int(h))
        for name, w, h in map(
            str.split, (kitti_labels / "expected/image_sizes.txt").read_text().splitlines()
        )
    }
    assert {name: reader.calibration(i).image_size for i, name in enumerate(reader.ids)} == sizes


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t"),
        lambda text: "\n" + text.replace("\n", "  \n\n"),
        lambda text: text.upper().rstrip(),
        lambda text: text.lower().replace(" 0 ", " 0.0 "),
    ],
    ids=["crlf", "bom", "tabs", "blank lines", "upper case", "lower case and floats"],
)
def test_text_as_people_save_it(kitti, retype):
    root = copy_of(kitti)
    for path in root.rglob("*.txt"):
        path.write_bytes(retype(path.read_text()).encode())
    clean, retyped = (reader_of("kitti", folder, "train") for folder in (kitti, root))
    assert retyped.ids == clean.ids
    a, b = clean.frame(1), retyped.frame(1)
    np.testing.assert_equal(
        [b.points, b.ground, vars(b.objects)], [a.points, a.ground, vars(a.objects)]
    )


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("velodyne/000001.bin", b"\0" * 30, "000001.bin has 30 bytes"),
        ("velodyne/000007.bin", None, "1 of the 3 frames of the split val have no velodyne file"),
        ("label_2/000007.txt", b"Car 0 0\n", "000007.txt, line 1: 3 columns"),
        ("calib/000002.txt", b"P0: 1\n", "000002.txt has no P2 line"),
        ("planes/000002.txt", b"1 2\n", "000002.txt, line 1: a road plane"),
    ],
)
def test_a_bad_file_is_named_before_training_and_leaves_no_run(
    refused, kitti, file, content, message
):
    path = copy_of(kitti) / "training" / file
    path.unlink() if content is None else path.write_bytes(content)
    assert message in refused("train", "dataset=kitti", "dataset.root=copy", "output=run")
    assert not Path("run").exists()


def test_frames_with_nothing_in_them_train_but_a_whole_set_of_them_does_not(run, refused, kitti):
    folder = copy_of(kitti) / "training"
    shutil.rmtree(folder / "planes")
    dont_care = "DontCare -1 -1 -10 1 2 3 4 -1 -1 -1 -1000 -1000 -1000 -10"
    for name, text in {
        "0": "",
        "1": dont_care,
        "2": "Tram 0 0 0 1 2 3 4 3 2 9 0 1 9 0",
        "7": "",
    }.items():
        (folder / f"label_2/00000{name}.txt").write_text(text)
    for name in "36":
        (folder / f"velodyne/00000{name}.bin").write_bytes(b"")
    common = [
        "train",
        "experiment=kitti_small",
        "dataset.root=copy",
        "trainer.max_epochs=1",
        *SMALL_NETWORK,
        *QUIET,
    ]
    assert "3 steps of 2 frames" in run(*common)
    assert "1 are of other classes" in refused(*common, "dataset.train_split=['0','1','2']")


def test_results_round_trip_and_the_test_split_becomes_a_submission(run, refused, kitti, tiny_run):
    common = ["evaluate", "dataset=kitti", f"dataset.root={kitti}", *QUIET]
    checkpoint = f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}"
    run(*common, checkpoint, "output=val")
    run(*common, "results=val/results", "output=again")
    assert read_scores("again") == pytest.approx(read_scores("val"))
    Path("val/results/000007.txt").unlink()
    assert "lacks 1 of the split's 3 frames" in refused(*common, "results=val/results")

    run(*common, checkpoint, "split=test", "output=test")
    with zipfile.ZipFile("test/submission.zip") as archive:
        assert archive.namelist() == ["000000.txt", "000001.txt", "000002.txt"]
        assert {len(line.split()) for line in archive.read("000000.txt").splitlines()} == {16}
