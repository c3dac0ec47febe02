import json
from pathlib import Path

import numpy as np
import pytest

from pillars import read_scores
from tests.datamodules.folder.test_reader import rewrite
from tests.helpers import copy_of, reader_of


def report_on(run, root, change=lambda name, box: (name, box)):
    """Scores the labels themselves, changed, and one false car -> the terminal and the page."""
    reader, results = reader_of("folder", root, "val"), {}
    for index, frame in enumerate(reader.ids):
        rows = map(change, reader.class_names(index), reader.objects(index).boxes.astype(float))
        results[frame] = [{"label": name, "score": 0.8, "box": box.tolist()} for name, box in rows]
        results[frame].append({"label": "Car", "score": 0.9, "box": [0, 0, -1, 4, 2, 1.5, 0]})
    Path("boxes.json").write_text(json.dumps(results))
    printed = run(
        "evaluate", "dataset=folder", f"dataset.root={root}", "results=boxes.json", "output=out"
    )
    return printed, Path("out/report.html").read_text()


def test_good_results_get_a_whole_report_and_no_alarm(run, folder):
    printed, page = report_on(run, folder)
    assert read_scores("out")["Cyclist/AP"] == 1 and "near zero" not in printed
    assert page.count("<img") >= 1 and "<svg" in page and "<script" not in page


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda name, box: ("Car" if name != "Car" else "Cyclist", box),
            "detected as another class",
        ),
        (lambda name, box: (name, box * [1, 1, 1, 0.3, 0.3, 1, 1]), "0.30, 0.30 and 1.00 times"),
    ],
)
def test_near_zero_it_says_where_the_objects_were_lost(run, folder, change, cause):
    printed, page = report_on(run, folder, change)
    assert cause in printed and cause in page


def test_it_tells_a_model_that_sees_another_ground(run, folder, tiny_run):
    lift = np.array([0, 0, 6, 0, 0, 0, 0])
    root = rewrite(copy_of(folder), lambda p: p + lift[:4], lambda b: b + lift)
    printed = run(
        "evaluate",
        "dataset=folder",
        f"dataset.root={root}",
        f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}",
        "adapt=false",
    )
    assert "lie outside the range" in printed
