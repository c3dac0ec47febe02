import json
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from benchmarks.remounting import mount_rotation, remounted
from pillars import Detector, SensorFit, load_settings, read_points
from pillars.checkpoint import Checkpoint
from pillars.cli import main
from pillars.datamodules.folder.files import FolderFiles
from pillars.geometry.poses import rotation_matrices
from pillars.io.boxes_json import read_boxes
from pillars.viz.gallery import Gallery
from tests.helpers import assert_same_boxes, cloud, finish, fitted_checkpoint, start
from tests.io.test_points import write_las
from tests.scenes import put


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
    assert not list(Path("out").glob(".*"))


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


@pytest.mark.parametrize("tool", ["sustechpoints", "labelcloud", "supervisely"])
def test_a_bags_prelabels_open_again_as_a_dataset(predict, refused, tiny_run, tool):
    from tests.io.test_bags import write_bag  # which skips the test without the ros extra

    write_bag("drive.bag", ["/a", "/b"], [_street()] * 2)
    predict("input=drive.bag", "topic=/b", f"prelabel={tool}", "score_threshold=0")
    folder = FolderFiles(Path("out", tool), None, None, None, None, "float32")
    for name, expected in zip(folder.layout.clouds, _boxes("out"), strict=True):
        assert_same_boxes(folder.labels(name)[1], expected, 1e-3)
        assert np.array_equal(folder.cloud(name, None).points, _street())
    again = [f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}", "input=drive.bag", "topic=/b"]
    assert "never overwritten" in refused("predict", *again, f"prelabel={tool}", "output=out")


def test_the_fit_is_printed_and_saved_and_can_be_stated(predict):
    np.save("same.npy", _street())
    np.save("other.npy", _street() * [1, 1, 1, 255] + [0, 0, 1.73, 0])
    assert "Sensor fit: nothing is changed." in predict("input=same.npy", output="same")
    stated = re.findall(r"\w+=[-.\d]*\d", predict("input=other.npy"))
    assert [each.partition("=")[0] for each in stated] == ["z_offset", "intensity_factor"]
    fit = SensorFit(**json.loads(Path("out/sensor.json").read_text())["recordings"][""])
    assert (fit.z_offset, fit.intensity_factor) == pytest.approx((-1.73, 1 / 255), rel=0.01)
    predict("input=other.npy", "adapt=false", *stated, output="stated")
    for output in ("out", "stated"):
        lowered = _boxes(output)[0][:3] - [0, 0, 1.73, 0, 0, 0, 0]
        assert_same_boxes(lowered, _boxes("same")[0][:3], 0.02)


def test_each_recording_has_one_fit_and_a_stray_cloud_its_own(predict):
    for name, lift in {"a/0": 3, "a/1": 3.2, "a/2": 3.1, "a/3": -4, "b/0": 0}.items():
        Path("drives", name).parent.mkdir(parents=True, exist_ok=True)
        np.save(f"drives/{name}.npy", np.add(_street(), [0, 0, lift, 0]))
    assert predict("input=drives", "pictures=false").count("Sensor fit for") == 2
    saved = json.loads(Path("out/sensor.json").read_text())
    offsets = {name: fit["z_offset"] for part in saved.values() for name, fit in part.items()}
    assert offsets == pytest.approx({"a": -3.1, "b": 0, "a/3": 4}, abs=0.02)


@pytest.mark.parametrize("tool", ["sustechpoints", "labelcloud"])
def test_a_tilted_sensors_boxes_stand_upright_in_each_output(predict, tool):
    np.save("pole.npy", remounted(_street(), np.zeros((0, 3)), pitch=15, roll=-6)[0])
    printed = predict("input=pole.npy", f"prelabel={tool}", "score_threshold=0")
    assert re.search(r"pitch=1[45][.\d]*, roll=-[56]", printed)
    rows, up = json.loads(Path("out/boxes.json").read_text())["pole"], mount_rotation(15, -6)[:, 2]
    turns = rotation_matrices(np.array([row["rotation"] for row in rows]))
    assert np.abs(turns[:, :, 2] - up).max() < 0.005
    label = json.loads(next(Path("out", tool).glob("label*/pole.json")).read_text())
    if tool == "labelcloud":  # it turns about x first, in degrees
        x, y, z = (label["objects"][0]["rotations"][axis] for axis in "xyz")
        written = mount_rotation(yaw=z) @ mount_rotation(pitch=-y) @ mount_rotation(roll=-x)
    else:  # three.js turns about z first, in radians
        x, y, z = np.degrees([label[0]["psr"]["rotation"][axis] for axis in "xyz"])
        written = mount_rotation(roll=-x) @ mount_rotation(pitch=-y) @ mount_rotation(yaw=z)
    assert np.abs(written - turns[0]).max() < 1e-3


def test_no_ground_is_said_once_and_nonsense_is_refused(predict, refused, tiny_run):
    Path("room").mkdir()
    for number in range(3):
        np.save(f"room/{number}.npy", _street()[number::200])
    assert predict("input=room", "pictures=false").count("no clear ground") == 1
    np.save("camera.npy", _street()[:, [1, 2, 0, 3]] * [-1, -1, 1, 1])
    checkpoint = f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}"
    assert "z does not seem to point up" in refused("predict", checkpoint, "input=camera.npy")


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


def test_any_file_name_gets_its_boxes_picture_and_prelabels(predict):
    names = [os.fsdecode(b"caf\xe9"), "é" * 125, "a/b", "a__b"]
    put({f"scans/{name}.npy": _street()[::9] for name in names})
    predict("input=scans", "prelabel=supervisely")
    assert set(json.loads(Path("out/boxes.json").read_text())) == {"caf%E9", *names[1:]}
    assert len(list(Path("out").rglob("*.png"))) == len(list(Path("out").rglob("*.pcd.json"))) == 4


def test_boxes_come_back_in_a_las_files_feet(predict):
    write_las("feet.las", _street(), "EPSG:2227", 1200 / 3937)
    write_las("metres.las", _street())
    predict("input=.", "pictures=false")
    feet, metres = _boxes("out")
    assert_same_boxes(feet[:3] * [*[1200 / 3937] * 6, 1], metres[:3], 0.02)


def test_a_signal_leaves_the_boxes_so_far(tiny_run, monkeypatch):
    put({f"scans/{number}.npy": _street()[::9] for number in range(5)})
    add = Gallery.add

    def signalled(self, name, *rest):
        add(self, name, *rest)
        if name == "1":
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Gallery, "add", signalled)
    checkpoint = f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}"
    assert main(["predict", checkpoint, "input=scans", "output=out"]) == 128 + signal.SIGTERM
    assert len(_boxes("out")) == 2


@pytest.mark.parametrize(("clouds", "message"), [(2, "pictures stop"), (30, "Could not add")])
def test_a_full_disk_leaves_the_boxes_so_far(refused, predict, tiny_run, clouds, message):
    resource = pytest.importorskip("resource")
    put({f"scans/{number}.npy": _street() for number in range(clouds)})
    predict("input=scans/0.npy", output="one")
    room = int(2.5 * Path("one/boxes.json").stat().st_size)
    assert room < Path("one/0.png").stat().st_size
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        checkpoint = f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}"
        assert message in refused("predict", checkpoint, "input=scans", "output=out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(_boxes("out")) == 2 and not list(Path("out").glob("*.png"))


def test_one_scan_is_served_before_the_networks_kernels_are_compiled(run, tmp_path):
    fitted_checkpoint()
    command = ["predict", "checkpoint=model.ckpt", "input=scan.npy", "pictures=false"]
    finish(start(*command, "output=first", NUMBA_CACHE_DIR=str(tmp_path / "kernels")))
    run(*command, "output=later")
    compiled = {path.name.partition(".")[0] for path in Path("kernels").rglob("*.nbi")}
    assert compiled <= {"ground"}
    (first,), (later,) = (read_boxes(Path(f, "boxes.json")).values() for f in ("first", "later"))
    assert len(first) and first.boxes == pytest.approx(later.boxes, abs=1e-3)


def test_a_single_bad_file_is_named_once(capsys, tiny_run):
    Path("cut.bin").write_bytes(b"123")
    assert main(["predict", f"checkpoint={tiny_run}/checkpoints/best.ckpt", "input=cut.bin"]) == 1
    assert "".join(capsys.readouterr()).count("cut.bin has 3 bytes") == 1
