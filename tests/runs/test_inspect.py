import re
from pathlib import Path

import pytest

from pillars.cli import main
from tests.datamodules.folder.test_reader import rewrite
from tests.geometry.test_conventions import planted
from tests.helpers import copy_of

BRIEFLY = ["dataset=folder", "pictures=1", "caps.scans=1", "output=out"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [("degrees", "degrees"), ("wlh", "swapped"), ("bottom", "bottom"), ("clockwise", "mirrored")],
)
def test_a_planted_fault_is_named_and_stops_training(run, refused, folder, fault, words):
    root = rewrite(copy_of(folder), boxes=lambda boxes: planted(boxes, (fault,)))
    printed = run("inspect", f"dataset.root={root}", *BRIEFLY)
    for text in (
        printed,
        Path("out/inspect.html").read_text(),
        refused("train", "dataset=folder", f"dataset.root={root}"),
    ):
        assert words in text and f"dataset.convention=[{fault}]" in text


def test_the_page_stands_alone_and_keeps_names_as_text(run, folder):
    root = copy_of(folder)
    for file in root.glob("labels/*.csv"):
        file.write_text(file.read_text().replace("Cyclist", "<script>[bold]${x}"))
    printed, page = (
        run("inspect", f"dataset.root={root}", *BRIEFLY),
        Path("out/inspect.html").read_text(),
    )
    assert "Nothing that was read stands in the way" in printed
    assert "&lt;script&gt;[bold]${x}" in page and "<script" not in page
    assert not re.search(r'(src|href)="(?!data:|#)', page) and page.count("<img") >= 2
    assert all(f">{title}</h2>" in page for title in ("Classes", "Anchors", "Pictures", "Caps"))


def test_every_bad_file_and_line_is_listed(folder):
    root = copy_of(folder)
    (root / "points/000001.pcd").write_bytes((root / "points/000001.pcd").read_bytes()[:500])
    with (root / "labels/000002.csv").open("a") as file:
        file.write("Car,1,2,3\nCar,1,2,3,0,1,1,0\n")
    assert main(["inspect", f"dataset.root={root}", *BRIEFLY]) == 1
    problems = Path("out/problems.txt").read_text().splitlines()
    assert [re.search(r"\d{6}\.\w+", line)[0] for line in problems] == [
        "000001.pcd",
        "000002.csv",
        "000002.csv",
    ]


@pytest.mark.parametrize("dataset", ["kitti", "nuscenes", "waymo"])
def test_it_takes_any_dataset(request, run, dataset):
    root = request.getfixturevalue(dataset)
    assert "Anchor coverage" in run(
        "inspect", f"dataset={dataset}", f"dataset.root={root}", *BRIEFLY[1:]
    )
