from pathlib import Path

import pytest

from pillars import InputError
from pillars.datamodules.folder.layout import Layout
from pillars.datamodules.folder.splits import Splits
from tests.scenes import CARS, HEADER, put, rows, street

NAMES = [f"00{number}" for number in range(5)]
BY_SPLIT = "".join(f"{n},{'val' if n < '002' else 'Training'}\n" for n in NAMES)


def splits_of(files, labelled=True):
    put({f"points/{name}.npy": street()[:9] for name in NAMES} | files)
    put({f"labels/{name}.csv": rows() for name in NAMES if labelled})
    return Splits(Path(), Layout(Path(), None, None))


@pytest.mark.parametrize(
    "files",
    [
        {"val.csv": "0\n1\n", "train.csv": "2\n3\n4\n"},
        {"VAL.CSV": "\ufeffFrame;\r\n000;\r\n;\r\n\r\n001;\r\n"},
        {"ImageSets/Main/val.txt": "000\n001\n"},
        {"meta/validation_list.txt": "points/000.npy labels/000.csv\npoints/001.npy"},
        {"splits.csv": "frame,split\n" + BY_SPLIT},
        {"splits.yaml": "train: [002, 003, 004]\nval: [000, 001]"},
        {"splits/val.json": '["000", 1]'},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_list_that_the_user_wrote_is_used(files):
    splits = splits_of(files)
    assert (splits.frames("val"), splits.frames("train")) == (NAMES[:2], NAMES[2:])
    assert not splits.notes() and not splits.layout.notes


def test_tables_of_labels_may_state_the_split():
    def table(names):
        return f"frame,{HEADER}\n" + "".join(rows("Car", CARS, f"{name},") for name in names)

    splits = splits_of({"val.csv": table(NAMES[:2]), "train.csv": table(NAMES[2:])}, False)
    assert (splits.frames("val"), splits.frames("train")) == (NAMES[:2], NAMES[2:])
    Path("train.csv").unlink()
    Path("val.csv").unlink()
    column = table(BY_SPLIT.split()).replace("frame", "frame,split")
    assert splits_of({"labels.csv": column}, False).frames("val") == NAMES[:2]


def test_lists_that_disagree_are_refused_and_other_lists_are_named():
    splits = splits_of({"val.txt": "0", "ImageSets/val.txt": "1"})
    with pytest.raises(InputError, match=r"different frames.*dataset\.val_split="):
        splits.frames("val")
    assert splits.frames("ImageSets/val.txt") == ["001"]
    Path("val.txt").rename("ImageSets/night.txt")
    assert "night are not used" in splits_of({}).notes()[0]
