import json
import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks.synthetic import waymo_frame
from pillars import read_scores
from pillars.io.waymo.objects import WaymoBoxes, write_objects
from pillars.metrics import WaymoMetric


def test_the_toolkits_files_score_as_its_op_did(run, data):
    folder = data / "scoring"
    run(
        "evaluate",
        "dataset=waymo",
        f"labels={folder / 'waymo-labels.bin'}",
        f"results={folder / 'waymo-results.bin'}",
        "output=out",
    )
    ours = read_scores("out")
    for breakdown, expected in json.loads((folder / "waymo-expected.json").read_text()).items():
        name, near, far, level = re.search(
            r"TYPE_([A-Z]+)(?:_\[(\d+), \+?(\w+)\))?_LEVEL_(\d)", breakdown
        ).groups()
        band = f"/{near}-{far}" if near else ""
        assert {k: ours[f"{name.title()}/L{level}/{k}{band}"] for k in expected} == pytest.approx(
            expected, abs=1e-5
        )


@pytest.mark.parametrize(("seed", "reach"), [(0, 70), (1, 4), (2, 1)])
def test_random_cases_score_as_the_op_does(run, kits, seed, reach):
    """Ties, crowds so dense that matches compete, no-label zones, and empty frames."""
    random = np.random.default_rng(seed)
    frames = {("segment", n): waymo_frame(random, 40, 90 * (n % 7 > 0), reach) for n in range(30)}
    write_objects(
        Path("labels.bin"), {key: truth for key, (truth, _) in frames.items() if key[1] != 3}
    )
    write_objects(Path("results.bin"), {key: found for key, (_, found) in frames.items()})
    common = ["evaluate", "dataset=waymo", "labels=labels.bin", "results=results.bin"]
    run(*common, "output=ours")
    run(*common, "output=theirs", "scorer=official", f"scorer.python={kits}")
    assert read_scores("ours") == pytest.approx(read_scores("theirs"), abs=1e-5)
    assert read_scores("ours")["Mean/L2/APH"] > 0.05


@pytest.mark.parametrize(
    ("points", "marked", "level_1", "level_2"),
    [
        (0, 0, 1, 1),
        (3, 0, 1, 0.5),
        (5, 0, 1, 0.5),
        (6, 0, 0.5, 0.5),
        (50, 2, 1, 0.5),
        (3, 1, 0.5, 0.5),
    ],
)
def test_the_level_at_which_a_missed_label_counts(points, marked, level_1, level_2):
    found, missed = [10, 0, 1, 4, 2, 2, 0], [20, 0, 1, 4, 2, 2, 0]
    metric = WaymoMetric()
    truth = WaymoBoxes.of([found, missed], [1, 1], points=[2, points], difficulty=[0, marked])
    metric.update(truth, WaymoBoxes.of([found], [1], scores=0.9))
    scores = metric.compute()
    assert [scores["Vehicle/L1/AP"], scores["Vehicle/L2/AP"]] == pytest.approx([level_1, level_2])
