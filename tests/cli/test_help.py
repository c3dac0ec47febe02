from dataclasses import fields
from importlib import metadata

import pytest

from pillars.cli import main
from pillars.config.settings import RunSettings
from pillars.runs import benchmark, convert, evaluate, export, inspect, predict, simulate

SCHEMAS = {
    "train": RunSettings,
    "prepare": RunSettings,
    "evaluate": evaluate.EvaluateSettings,
    "predict": predict.PredictSettings,
    "inspect": inspect.InspectSettings,
    "import": convert.ImportSettings,
    "export": export.ExportSettings,
    "benchmark": benchmark.BenchmarkSettings,
    "simulate": simulate.SimulateSettings,
}


@pytest.mark.parametrize("command", SCHEMAS)
def test_a_commands_help_lists_each_of_its_settings(run, command):
    lines = run(command, "--help").splitlines()
    listed = {line.split("=")[0].split(".")[0].strip() for line in lines if line[2:3].isalpha()}
    assert {field.name for field in fields(SCHEMAS[command])} - listed <= {"guard", "datamodule"}


def test_a_group_has_its_meaning_and_its_options(run):
    assert "head=anchor turns maps into boxes: anchor, center, pillar" in " ".join(
        run("train", "--help").split()
    )


def test_hydras_flags(run, capsys):
    assert "batch_size: 32" in run("train", "dataset=kitti", "--cfg", "job", "--resolve")
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out.split() == ["pillars", metadata.version("pillars")]
