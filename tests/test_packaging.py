"""The built wheel and the example plugin, installed and run from another folder."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.peers import REPOSITORY
from pillars import read_scores
from tests.helpers import QUIET, TINY, finish, reader_of, start
from tests.training.test_saving import assert_identical, signalling

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("packaging")]


def pip(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", "-q", *map(str, arguments)], check=True, capture_output=True
    )


def environment_with(folder, *packages):
    """A new venv that borrows this one's dependencies, but not its editable Pillars."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip("--python", folder / "bin/python", "install", "--no-deps", *packages)
    (site,) = folder.glob("lib/*/site-packages")
    for folder_name in ("pillars", "datamodules"):  # spares compiling every kernel again
        for file in (REPOSITORY / folder_name).rglob("*.nb[ic]"):
            place = (
                site / "pillars" / file.relative_to(REPOSITORY).as_posix().removeprefix("pillars/")
            )
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, place)
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source") / "pillars"
    leftovers = shutil.ignore_patterns(
        ".*", "outputs", "data", "build", "*.egg-info", "__pycache__"
    )
    return Path(shutil.copytree(REPOSITORY, folder, ignore=leftovers))


@pytest.fixture(scope="module")
def wheel(source):
    pip("wheel", "--no-deps", "--wheel-dir", source.parent, source)
    return next(source.parent.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(source, wheel):
    programs = environment_with(source.parent / "venv", wheel, source / "examples/plugin")
    (site,) = programs.parent.glob("lib/*/site-packages")
    (info := site / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[pillars.plugins]\nrotten = not_there\n")
    shutil.copy(REPOSITORY / "tests/faults.py", site)
    return programs


@pytest.fixture(autouse=True)
def _a_project_with_our_folder_names(_own_folder):
    Path("conf").mkdir()
    for name in ("conf/train.yaml", "callbacks.py", "datamodules.py"):
        Path(name).write_text("raise SystemExit('the wrong one')")


def script(programs, *arguments, code=0):
    return finish(start(*arguments, python=programs / "pillars", launcher=[], PYTHONPATH=""), code)


def test_the_wheel_is_one_pure_package_with_every_module(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert wheel.name.endswith("py3-none-any.whl")
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"pillars"}
    for folder in ("pillars", "conf", "datamodules", "callbacks"):
        for path in (REPOSITORY / folder).rglob("*"):
            if path.suffix in (".py", ".yaml", ".txt"):
                assert (
                    f"pillars/{path.relative_to(REPOSITORY).as_posix().removeprefix('pillars/')}"
                    in names
                )


def test_installed_from_a_git_url(source, tiny_run, tmp_path):
    clone = Path(shutil.copytree(source, tmp_path / "clone"))
    identity = ["-c", "user.name=tests", "-c", "user.email=tests@example.com"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Snapshot"]):
        subprocess.run(["git", *command], cwd=clone, check=True)
    script(
        environment_with(tmp_path / "venv", f"git+{clone.as_uri()}"), "train", *TINY, "output=run"
    )
    assert_identical(tiny_run, "run")


def test_a_checkout_runs_beside_a_plain_install(installed, source, monkeypatch):
    monkeypatch.chdir(source)
    for launcher in (["train.py"], ["-m", "pillars", "train"]):
        process = start("--cfg", launcher=launcher, python=installed / "python", PYTHONPATH="")
        assert "PillarEncoder" in finish(process)


def test_the_plugin_is_listed_and_a_broken_one_is_named(installed):
    printed = script(installed, "list")
    assert "Plugin rotten is broken" in printed
    assert ["head=dropout_center", "plugin", "example"] in map(str.split, printed.splitlines())


def test_the_plugin_trains_under_ddp_and_its_checkpoint_predicts(installed, kitti):
    for split in ("train", "val"):
        Path(split).mkdir()
        reader = reader_of("kitti", kitti, split)
        for frame in map(reader.frame, range(len(reader))):
            names = np.array(reader.split.task.class_names)[frame.objects.labels]
            np.savez(
                f"{split}/{frame.id}.npz",
                points=frame.points,
                boxes=frame.objects.boxes,
                names=names,
            )
    choices = [
        "dataset=npz",
        "encoder=height_slices",
        "head=dropout_center",
        "box_loss=log_cosh",
        "augmentation=thinned",
        "metric=centre_recall",
    ]
    printed = script(
        installed,
        "train",
        *choices,
        *QUIET,
        "callbacks=parameter_count",
        "dataset.root=.",
        "trainer.devices=2",
        "trainer.max_epochs=2",
        "output=run",
    )
    stored = torch.load("run/checkpoints/best.ckpt", weights_only=True)["pillars"]
    assert stored["box_loss"] == {"name": "log_cosh", "arguments": {"sharpness": 9.0}}
    assert "The network has" in printed and "2 x cpu" in printed and "recall" in read_scores("run")
    script(
        installed,
        "predict",
        "checkpoint=run/checkpoints/best.ckpt",
        f"input={kitti / 'testing/velodyne'}",
        "pictures=false",
        "output=found",
    )
    assert len(json.loads(Path("found/boxes.json").read_text())) == 3


def test_a_sweep_with_ddp_in_each_job(installed):
    arguments = ["train", "-m", *TINY, "seed=1,2", "trainer.devices=2", "output=sweep"]
    assert (
        finish(start(*arguments, python=installed / "python", PYTHONPATH="")).count("2 x cpu") == 2
    )
    assert sorted(path.parent.name for path in Path().rglob("metrics.json")) == ["0", "1"]


def test_a_killed_ddp_run_resumes_exactly(installed):
    common = ["train", *TINY, "trainer.devices=2", "save_every_steps=1"]
    script(installed, *common, "output=unbroken")
    script(
        installed, *common, signalling("SIGKILL", 4).replace("tests.", ""), "output=run", code=-9
    )
    assert "from step 4" in script(installed, "train", "resume=run")
    assert_identical("unbroken", "run")
