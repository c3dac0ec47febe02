import os
from pathlib import Path

import numpy as np
import pytest

from pillars.datamodules.folder.layout import Layout
from pillars.io.sources import Sources
from pillars.task import PointFormat
from tests.scenes import put, street

FOLDERS = ["day1", "Day1", "day 2", "lidar", "pcd", "points", "labels", "gt_database"]
STEMS = ["0", "00", "x", "X", "x.pcd", "map", "é", os.fsdecode(b"caf\xe9"), "caf%E9", ".hidden"]
SUFFIXES = [".pcd", ".PCD", ".npy", ".npz", ".xyz", ".csv", ".e57", ""]


@pytest.mark.parametrize("seed", range(25))
def test_every_file_is_used_under_a_name_of_its_own_or_is_counted(seed):
    random, files = np.random.default_rng(seed), {"root/first.pcd"}
    for _ in range(20):
        folders = random.choice(FOLDERS, random.integers(3))
        files.add("/".join(["root", *folders, random.choice(STEMS) + random.choice(SUFFIXES)]))
    files = {name for name in files if not any(other.startswith(f"{name}/") for other in files)}
    put({name: street()[: 5 + number] for number, name in enumerate(sorted(files))})
    sources = Sources(Path("root"), PointFormat())
    clouds = dict(iter(sources))
    reported = [f"root/{name}" for names in sources.unused.files.values() for name in names]
    assert sorted([*map(str, sources.files.values()), *reported]) == sorted(files)
    assert len({len(cloud.points) for cloud in clouds.values()}) == len(sources.files)
    assert len({name.casefold().encode() for name in clouds}) == len(clouds)
    assert Layout(Path("root"), None, "first.pcd").clouds == sources.files


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ("map.pcd day1/0.pcd day2/0.pcd", "day1/0 day2/0 map"),
        ("day1/lidar/0.pcd day2/pcd/0.pcd", "day1/0 day2/pcd/0"),
        ("x.pcd x.npy y.npy", "x.npy x.pcd y"),
        ("10.pcd 9.pcd 9.25.pcd 9.5.pcd", "9 9.25 9.5 10"),
    ],
)
def test_clouds_are_found_at_any_depth_in_natural_order(files, names):
    put({f"root/{name}": street()[:5] for name in files.split()})
    assert list(Sources(Path("root"), PointFormat()).files) == names.split()
