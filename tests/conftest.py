import os
import signal
import tarfile

import pytest
import torch

from benchmarks.peers import DATA, MMDET3D_WEIGHTS, PYTHONS
from pillars.cli import main
from tests.helpers import TINY

# The tests already run one to a core, and several start more processes.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# Those processes reuse freed memory too, or mmdetection3d spends long on page faults.
os.environ |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
# A shell starts its background jobs with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"kits", "mmdet3d"} & set(item.fixturenames):
            item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(scope="session", autouse=True)
def _cache(tmp_path_factory):
    os.environ["PILLARS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"no real data at {DATA}; set PILLARS_TEST_DATA")
    return DATA


def _peer(name):
    if not PYTHONS[name].exists():
        pytest.skip(f"no {name} environment; run `make {name}`")
    return PYTHONS[name]


@pytest.fixture(scope="session")
def kits():
    return _peer("kits")


@pytest.fixture(scope="session")
def mmdet3d():
    return _peer("mmdet3d")


@pytest.fixture(scope="session")
def kitti_labels(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    with tarfile.open(data / "scoring/kitti-labels.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "kitti-labels"


def _made_by(tmp_path_factory, *arguments):
    output = tmp_path_factory.mktemp("made") / "output"
    assert main([*arguments, f"output={output}"]) == 0
    return output


@pytest.fixture(scope="session")
def imported(data, tmp_path_factory):
    return _made_by(tmp_path_factory, "import", f"checkpoint={MMDET3D_WEIGHTS}")


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    return _made_by(tmp_path_factory, "train", *TINY)


@pytest.fixture(scope="session")
def kitti(tmp_path_factory):
    return _made_by(tmp_path_factory, "simulate", "format=kitti", "train=2", "val=1", "frames=3")


@pytest.fixture(scope="session")
def nuscenes(tmp_path_factory):
    sizes = ["train=2", "frames=3", "resolution=0.2"]
    return _made_by(tmp_path_factory, "simulate", "format=nuscenes", *sizes)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    sizes = ["train=2", "val=1", "frames=3", "resolution=0.25"]
    return _made_by(tmp_path_factory, "simulate", "format=folder", *sizes)


_WAYMO = ["simulate", "format=waymo", "train=2", "val=2", "frames=3", "resolution=0.1"]


@pytest.fixture(scope="session")
def waymo(tmp_path_factory):
    return _made_by(tmp_path_factory, *_WAYMO)


@pytest.fixture(scope="session")
def waymo_v2(tmp_path_factory):
    pytest.importorskip("pyarrow")
    return _made_by(tmp_path_factory, *_WAYMO, "version=2")


@pytest.fixture
def run(capsys):
    """Runs a command that must succeed -> what it printed."""

    def run(*arguments):
        code = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert code == 0, printed.err
        return printed.out

    return run


@pytest.fixture
def refused(capsys):
    """Runs a command that must fail with one short message -> the message."""

    def refused(*arguments):
        assert main(list(map(str, arguments))) == 1
        lines = [line for line in capsys.readouterr().err.splitlines() if line.strip()]
        assert len(lines) == 1, lines
        return lines[0]

    return refused
