import csv
import math
from pathlib import Path

import pytest

from pillars import read_scores
from pillars.io.curves import read_curves
from pillars.runs.sweep import _Job
from pillars.runs.sweep_report import Outcome, report_sweep
from pillars.viz.sweep import sweep_chart
from tests.helpers import TINY, finish, start


def rows(folder="sweep"):
    with Path(folder, "sweep.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_a_failed_job_stops_no_other_and_sweepers_get_the_scores(refused, monkeypatch):
    call, returned = _Job.__call__, []

    def recording(job, config):
        returned.append(call(job, config))
        return returned[-1]

    monkeypatch.setattr(_Job, "__call__", recording)
    assert "1 of 2 jobs failed: 0" in refused(
        "train", "-m", *TINY, "callbacks=latency", "batch_size=0,4", "output=a sweep"
    )
    score = read_scores("a sweep/1")["mAP"]
    assert returned == [-math.inf, score]
    assert [(r["settings"], r["status"], r["score"]) for r in rows("a sweep")] == [
        ("batch_size=0", "failed", ""),
        ("batch_size=4", "done", str(score)),
    ]
    assert read_curves(Path("a sweep/1"))["score"][6] == pytest.approx(score, abs=0.05)
    failed, done = (row["latency_ms"] for row in rows("a sweep"))
    assert failed == "" and float(done) > 0
    assert all(Path("a sweep", name).stat().st_size > 1000 for name in ("sweep.png", "speed.png"))


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers(launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.removesuffix('_local')}_launcher")
    finish(
        start(
            "train", "-m", *TINY, "head=anchor,center", f"hydra/launcher={launcher}", "output=sweep"
        )
    )
    assert [(row["settings"], row["status"]) for row in rows()] == [
        ("head=anchor", "done"),
        ("head=center", "done"),
    ]


def test_a_spreadsheet_sees_only_text():
    report_sweep(
        [Outcome("0", ["=1+1"], False, "@x", {"@x": -1.0}), Outcome("1", [], True, "", {})], Path()
    )
    assert [rows(".")[0][key] for key in ("settings", "monitor", "score")] == [
        "'=1+1",
        "'@x",
        "-1.0",
    ]


def test_the_plot_shows_each_jobs_learning_curves(tiny_run):
    curves = read_curves(tiny_run)
    assert list(curves["loss"]) == list(curves["score"]) == [3, 6]
    figure = sweep_chart(["0", "1"], [0.5, None], [curves, {}], "mAP")
    drawn = {axes.get_ylabel(): axes.lines for axes in figure.axes}
    for title, name in (("Training loss", "loss"), ("mAP", "score")):
        (line,) = drawn[title]
        assert dict(line.get_xydata()) == curves[name]
