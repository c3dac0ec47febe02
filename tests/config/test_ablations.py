import shlex

import pytest
from hydra.core.hydra_config import HydraConfig

from benchmarks.peers import REPOSITORY
from pillars import load_settings
from pillars.cli import main
from pillars.config.instantiate import instantiate_all
from pillars.runs import sweep

PAGE = (REPOSITORY / "docs/ablations.md").read_text(encoding="utf-8")
COMMANDS = [line for line in PAGE.splitlines() if line.startswith("pillars ")]


@pytest.mark.slow
@pytest.mark.parametrize(("command", "count"), list(zip(COMMANDS, [5, 5, 20, 3, 2], strict=True)))
def test_each_documented_sweep_makes_distinct_jobs_that_build(command, count, monkeypatch):
    jobs = set()

    def build(job, composed):
        settings = load_settings(*HydraConfig.get().overrides.task)
        settings.blueprint().build()
        jobs.add(
            repr([settings.blueprint(), instantiate_all("augmentation", settings.augmentation)])
        )

    monkeypatch.setattr(sweep._Job, "__call__", build)
    assert main(shlex.split(command)[1:]) == 0
    assert len(jobs) == count
