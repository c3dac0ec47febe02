import json
from pathlib import Path

import numpy as np
import pytest

from pillars.datamodules.cache import cached, save_arrays
from tests.helpers import QUIET, SMALL_NETWORK, copy_of, finish, start, weights_in


def test_a_failed_build_leaves_nothing_to_be_used():
    def fail(folder):
        save_arrays(folder, half=np.zeros(3))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached(Path("entry"), fail)
    assert (
        cached(Path("entry"), lambda folder: save_arrays(folder, whole=np.ones(2)))["whole"].sum()
        == 2
    )
    assert [path.name for path in Path("entry").glob("*.npy")] == ["whole.npy"]


def test_a_cache_is_reused_until_its_files_or_settings_change(run, kitti):
    root = copy_of(kitti)
    before = sorted(root.rglob("*"))

    def rebuilds(*settings):
        return "Collecting" in run(
            "prepare", "dataset=kitti", f"dataset.root={root}", "cache=cache", *settings
        )

    assert [rebuilds(), rebuilds(), rebuilds("head=center", "seed=5")] == [True, False, False]
    assert rebuilds("dataset.classes=[Cyclist,Car]") and rebuilds("dataset.camera_view=false")
    label = root / "training/label_2/000000.txt"
    label.write_text(label.read_text().replace("Car", "Van"))
    assert rebuilds()
    assert sorted(root.rglob("*")) == before


@pytest.mark.slow
def test_two_runs_can_start_together_on_a_cold_cache(waymo_v2):
    common = [
        "train",
        "experiment=waymo_small",
        f"dataset.root={waymo_v2}",
        "cache=cold",
        "trainer.max_epochs=1",
    ]
    for process in [start(*common, *SMALL_NETWORK, *QUIET) for _ in range(2)]:
        finish(process)
    first, second = Path("outputs").iterdir()
    assert all(
        a.equal(b)
        for a, b in zip(weights_in(first).values(), weights_in(second).values(), strict=True)
    )
    assert (
        json.loads((first / "run.json").read_text())["data"]
        == json.loads((second / "run.json").read_text())["data"]
    )


@pytest.mark.parametrize("name", ["points.npy", "counts.npy"])
def test_an_entry_that_was_cut_short_is_built_again(run, kitti, name):
    prepare = ["prepare", "dataset=kitti", f"dataset.root={kitti}", "cache=cache"]
    run(*prepare)
    whole = {file: file.read_bytes() for file in Path("cache").rglob(name)}
    for file, content in whole.items():
        file.write_bytes(content[:-9])
    run(*prepare)
    assert whole and {file: file.read_bytes() for file in whole} == whole
