import json
from pathlib import Path

import pytest

from pillars.inference.timing import STAGES, TOTAL
from tests.helpers import cloud


def test_it_times_each_stage_on_the_users_clouds(run, refused, tiny_run):
    command = ["benchmark", f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}", "repeats=1"]
    cloud(3000).tofile("scan.bin")
    assert "3,000 points" in run(*command, "input=scan.bin", "output=times.json")
    times = json.loads(Path("times.json").read_text())["milliseconds"]["fp32"]
    assert sum(times[stage] for stage in STAGES) == pytest.approx(times[TOTAL])
    assert "SIMULATED" in run(*command, "clouds=1", "precision=fp32")
    Path("scan.bin").write_bytes(b"123")
    assert "3 bytes" in refused(*command, "input=scan.bin")
