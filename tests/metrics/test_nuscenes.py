import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.synthetic import nuscenes_results, write_nuscenes_tables
from pillars import read_scores
from pillars.io.nuscenes import read_results
from tests.helpers import reader_of


def test_a_velocity_written_as_nan_is_unknown(data):
    content = json.loads((data / "scoring/nuscenes-results.json").read_text())
    token, boxes = next(iter(content["results"].items()))
    boxes[0]["velocity"] = [np.nan, np.nan]
    Path("results.json").write_text(json.dumps(content))
    assert np.isnan(read_results(Path("results.json"))[token].velocity).sum() == 2


def test_real_results_score_as_the_devkit_did(run, data):
    run(
        "evaluate",
        "dataset=nuscenes",
        f"dataset.root={data / 'nuscenes'}",
        f"results={data / 'scoring/nuscenes-results.json'}",
        "output=out",
    )
    official, ours = (
        json.loads((data / "scoring/nuscenes-expected.json").read_text()),
        read_scores("out"),
    )
    expected = {"NDS": official["nd_score"], "mAP": official["mean_ap"]}
    expected |= dict(
        zip(["mATE", "mASE", "mAOE", "mAVE", "mAAE"], official["tp_errors"].values(), strict=True)
    )
    expected |= {
        f"{name}/AP/{d}": ap for name, aps in official["label_aps"].items() for d, ap in aps.items()
    }
    assert {key: ours[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    assert ours["subset"]


@pytest.mark.parametrize(
    ("seed", "objects", "reach", "detections"),
    [(0, 40, 55, 80), (1, 60, 8, 120), (2, 1, 60, 4), (3, 10, 30, 0)],
)
def test_random_cases_score_as_the_devkit_does(run, kits, seed, objects, reach, detections):
    """Ties, crowds, racks, labels with no points, unknown velocity, and empty samples."""
    write_nuscenes_tables(Path("data"), ["mini_train"], 3, objects, seed, reach=reach)
    reader, random = (
        reader_of("nuscenes", "data", "mini_train", points=False),
        np.random.default_rng(seed),
    )
    benchmark = reader.benchmarks()["nuscenes"](reader)
    results = {
        index: nuscenes_results(random, benchmark.truth(index), detections * (index % 5 > 0), reach)
        for index in random.permutation(len(reader)).tolist()
    }
    common = [
        "evaluate",
        "dataset=nuscenes",
        "dataset.root=data",
        "split=mini_train",
        f"results={benchmark.write(results, Path())}",
    ]
    run(*common, "output=ours")
    run(*common, "output=theirs", "scorer=official", f"scorer.python={kits}")
    assert read_scores("ours") == pytest.approx(read_scores("theirs"), abs=1e-5)
    assert (read_scores("ours")["mAP"] > 0) == (detections > 0)
