import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from benchmarks.peers import MMDET3D_WEIGHTS
from pillars import Detector, InputError
from pillars.interop import published


@pytest.fixture
def served(data, monkeypatch):
    """The KITTI weights on a local server, under a name with their own hash -> that file."""
    content = MMDET3D_WEIGHTS.read_bytes()
    (folder := Path("server").absolute()).mkdir()
    (file := folder / f"kitti-{hashlib.sha256(content).hexdigest()[:8]}.pth").write_bytes(content)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}/{file.name}"
        monkeypatch.setitem(published.MODELS, "kitti", replace(published.MODELS["kitti"], url=url))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PILLARS_CACHE", str(Path("cache").absolute()))
        yield file
        server.shutdown()


def test_a_name_is_fetched_once(run, data, served):
    scan = data / "kitti/training/velodyne/000008.bin"
    printed = run("predict", "checkpoint=kitti", f"input={scan}", "output=out")
    assert "Licence: Apache-2.0" in printed and "Car" in Path("out/boxes.json").read_text()
    served.unlink()
    assert "Car" in Detector.load("kitti").class_names


def test_a_broken_download_leaves_nothing(served):
    served.write_bytes(served.read_bytes()[:-100])
    with pytest.raises(InputError, match="hash"):
        Detector.load("kitti")
    assert not list(Path("cache/models").iterdir())


def test_without_the_server_it_says_where_to_put_the_file(served):
    kept = served.rename("kept")
    with pytest.raises(InputError, match="put it at") as error:
        Detector.load("kitti")
    kept.rename(str(error.value).partition("put it at ")[2])
    assert "Car" in Detector.load("kitti").class_names


def test_each_is_listed_and_a_wrong_name_gets_the_nearest(run, refused):
    printed = " ".join(run("list").split())
    for name, model in published.MODELS.items():
        assert all(text in printed for text in (name, model.source, model.score, model.licence))
    assert "kitti" in refused("predict", "checkpoint=kiti", "input=.")
