import json
import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from pillars import Detector, load_settings, read_points
from pillars.checkpoint import Checkpoint
from pillars.datamodules.folder.files import FolderFiles
from tests.helpers import assert_same_boxes, cloud, fitted_checkpoint
from tests.io.test_bags import write_bag


def test_a_folder_of_clouds_one_empty_and_one_truncated(refused, tiny_run):
    checkpoint = tiny_run / "checkpoints/best.ckpt"
    detector = Detector.load(checkpoint)
    points = cloud(2000, grid=detector.task.grid)
    Path("clouds").mkdir()
    for name, content in {"a $x^$": points.tobytes(), "cut": b"123", "empty": b""}.items():
        Path(f"clouds/{name}.bin").write_bytes(content)
    assert "cut.bin has 3 bytes" in refused(
        "predict", f"checkpoint={checkpoint}", "input=clouds", "output=out"
    )
    found = json.loads(Path("out/boxes.json").read_text())
    assert list(found) == ["a $x^$", "empty"]
    assert_same_boxes([row["box"] for row in found["a $x^$"]], detector(points).boxes, 1e-5)
    assert imread("out/a $x^$.png").std() > 0.05


def test_the_score_threshold_can_be_raised(run, refused, tiny_run):
    cloud(2000).tofile("scan.bin")
    assert "needs checkpoint=" in refused("predict", "input=scan.bin")
    run(
        "predict",
        f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}",
        "input=scan.bin",
        "score_threshold=1",
        "output=out",
    )
    assert json.loads(Path("out/boxes.json").read_text()) == {"scan": []}


@pytest.fixture
def predict(run, tiny_run):
    checkpoint = f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}"
    return lambda *settings, output="out": run("predict", checkpoint, *settings, f"output={output}")


def _street():
    settings = load_settings()
    return settings.reader(settings.task(), "val").points(0)


def _boxes(output):
    found = json.loads(Path(output, "boxes.json").read_text())
    return [np.array([row["box"] for row in rows]) for rows in found.values()]


@pytest.mark.parametrize("tool", ["sustechpoints", "labelcloud"])
def test_a_bags_prelabels_open_again_as_a_dataset(predict, refused, tiny_run, tool):
    write_bag("drive.bag", ["/a", "/b"], [_street()] * 2)
    predict("input=drive.bag", "topic=/b", f"prelabel={tool}", "score_threshold=0")
    folder = FolderFiles(Path("out", tool), None, None, None, None, "float32")
    for name, expected in zip(folder.layout.clouds, _boxes("out"), strict=True):
        assert_same_boxes(folder.labels(name)[1], expected, 1e-3)
        assert np.array_equal(folder.cloud(name, None).points, _street())
    again = [f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}", "input=drive.bag", "topic=/b"]
    assert "never overwritten" in refused("predict", *again, f"prelabel={tool}", "output=out")


def test_another_sensor_is_noticed_and_the_remedy_works(predict):
    np.save("same.npy", _street())
    np.save("other.npy", _street() * [1, 1, 1, 255] + [0, 0, 1.73, 0])
    assert "Warning" not in predict("input=same.npy", output="same")
    remedies = re.findall(r"Try (\S+)", predict("input=other.npy"))
    assert remedies == ["z_offset=-1.73", "intensity_factor=0.00392"]
    assert "Warning" not in predict("input=other.npy", *remedies, output="mended")
    assert_same_boxes(
        _boxes("mended")[0][:3] - [0, 0, 1.73, 0, 0, 0, 0], _boxes("same")[0][:3], 0.01
    )


def test_boxes_come_back_in_map_coordinates(predict):
    np.save("map.npy", _street() + np.array([500_000, 5_400_000, 300, 0]))
    predict("input=map.npy")
    assert np.abs(_boxes("out")[0][:, :3] - [500_020, 5_400_000, 300]).max() < 60


def test_it_records_for_rerun(predict):
    pytest.importorskip("rerun")
    np.save("scan.npy", _street())
    predict("input=scan.npy", "rerun=true", "pictures=false")
    assert Path("out/recording.rrd").stat().st_size > 50_000 and not list(Path("out").glob("*.png"))


@pytest.mark.parametrize(("scores_overlap", "least"), [(False, 0.3), (True, 0.5)])
def test_prelabels_are_the_boxes_that_the_head_is_sure_of(run, scores_overlap, least):
    fitted_checkpoint(f"head.scores_overlap={scores_overlap}")
    checkpoint = Checkpoint.load("model.ckpt")
    bias = checkpoint.weights["head.branches.0.scores.bias"]
    best = Detector(checkpoint.network())(read_points("scan.npy")).scores
    bias -= np.log(best[3] / (1 - best[3])) - 1e-3  # which leaves a few boxes above 0.5
    checkpoint.save()
    run("predict", "checkpoint=model.ckpt", "input=scan.npy", "prelabel=labelcloud", "output=out")
    scores = np.array(
        [box["score"] for box in json.loads(Path("out/boxes.json").read_text())["scan"]]
    )
    written = json.loads(Path("out/labelcloud/labels/scan.json").read_text())["objects"]
    assert (scores >= 0.3).sum() > (scores >= 0.5).sum() and len(written) == (scores >= least).sum()
