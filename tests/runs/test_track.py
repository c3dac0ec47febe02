import csv
import json
import signal
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from pillars import read_scores
from pillars.cli import main
from pillars.io.boxes_json import read_boxes
from pillars.io.pose_files import pose_row, read_poses
from pillars.runs import track
from pillars.runs.outputs import Outputs
from tests.drives import detected, pose_at, save, scan
from tests.helpers import fitted_checkpoint, reader_of
from tests.scenes import put

SAVED = ["track", "results=boxes.json", "output=out"]
TIMES = np.arange(12) / 10
registers = pytest.mark.skipif(not find_spec("small_gicp"), reason="needs small_gicp")


def table(folder="out"):
    with Path(folder, "tracks.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def speeds(folder="out"):
    """Each track's last."""
    return sorted({row["id"]: float(row["speed"]) for row in table(folder)}.values())


def put_scans(folder="scans", times=TIMES):
    put({f"{folder}/{n:06}.npy": scan(pose_at(time), n) for n, time in enumerate(times)})


@pytest.mark.parametrize("offline", [False, True])
def test_saved_boxes_give_ids_a_table_and_a_video(run, offline):
    save([(replace(f, class_names=("Car", "=1+1")), *rest) for f, *rest in detected(2 * TIMES)])
    assert "12 frames; 5 Hz" in run(*SAVED, "poses=poses.txt", "rate=5", f"offline={offline}")
    frames = json.loads(Path("out/boxes.json").read_text())
    assert all(sorted(box["id"] for box in boxes) == [1, 2, 3] for boxes in frames.values())
    assert set(frames["000011"][0]) == {"label", "score", "box", "velocity", "id"}
    assert speeds() == pytest.approx([0, 1.2, 10], abs=0.4)
    assert {row["class"] for row in table()} == {"Car", "'=1+1"}
    with pytest.importorskip("av").open("out/tracks.mp4") as video:
        pictures = list(video.decode(video=0))
    assert [picture.time for picture in pictures] == pytest.approx(2 * TIMES, abs=1e-3)
    assert pictures[-1].to_ndarray(format="gray").max() > 150


@registers
def test_poses_come_from_the_scans_and_pre_labels_carry_the_ids(run):
    save(frames := detected(TIMES))
    put_scans()
    put({"scans/times.txt": "".join(f"{time:e}\n" for time in TIMES)})
    printed = run(*SAVED, "input=scans", "offline=true", "prelabel=sustechpoints")
    assert "times from times.txt; poses from the scans" in printed and "not used" not in printed
    poses = read_poses(Path("out/poses.txt")).poses
    np.testing.assert_allclose(poses, [pose for _, pose, _ in frames], atol=0.05)
    assert speeds() == pytest.approx([0, 1.2, 10], abs=0.3)
    labels = json.loads(Path("out/sustechpoints/label/000007.json").read_text())
    assert sorted(label["obj_id"] for label in labels) == ["1", "2", "3"]


@registers
def test_a_checkpoint_gives_what_its_saved_boxes_give(run):
    fitted_checkpoint()
    put_scans(times=TIMES[:3])
    common = ["offline=true", "score_threshold=0", "video=false"]
    run("track", "checkpoint=model.ckpt", "input=scans", *common, "output=first")
    run("track", "results=first/detections.json", "poses=first/poses.txt", *common, "output=again")
    first, again = (read_boxes(Path(name, "boxes.json"))["000002"] for name in ("first", "again"))
    assert len(first) > 3
    np.testing.assert_allclose(np.sort(first.boxes[:, 0]), np.sort(again.boxes[:, 0]), atol=1e-3)


def test_recordings_stay_apart_and_share_a_file_of_poses(run):
    save(detected(TIMES) * 2, [f"day{day}/{n}" for day in (1, 2) for n in range(12)])
    assert "10 Hz is assumed" in run(*SAVED, "poses=poses.txt")
    pairs = {(row["recording"], int(row["id"])) for row in table()}
    assert pairs == {(f"day{1 + id // 4}", id) for id in range(1, 7)}
    assert {path.name for path in Path("out").glob("*.mp4")} == {
        "tracks_day1.mp4",
        "tracks_day2.mp4",
    }


@pytest.mark.slow
def test_a_fleet_gets_a_job_for_each_recording(run):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    save(detected(TIMES) * 2, [f"{day}/{n}" for day in ("a, b", "c") for n in range(12)])
    run(*SAVED, "-m", "poses=poses.txt", "video=false", "hydra/launcher=joblib")
    assert [{row["recording"] for row in table(f"out/{job}")} for job in "01"] == [{"a, b"}, {"c"}]
    assert speeds("out/1") == pytest.approx([0, 1.2, 10], abs=0.5)


def test_tum_poses_are_matched_by_time(run, refused):
    save(detected(TIMES), [f"{1.7e9 + time:.3f}" for time in TIMES])
    rows = [(t, 6 * t, np.sin(0.015 * t), np.cos(0.015 * t)) for t in np.arange(-1, 2, 0.07)]
    for name, start in {"tum.txt": 1.7e9, "other.txt": 1.6e9}.items():
        put({name: "".join(f"{start + t:.6f} {x} 0 0 0 0 {z} {w}\n" for t, x, z, w in rows)})
    assert "cover 0 of the 12 frames" in refused(*SAVED, "poses=other.txt")
    run(*SAVED, "poses=tum.txt", "offline=true", "video=false")
    assert speeds() == pytest.approx([0, 1.2, 10], abs=0.3)


@registers
def test_poses_that_do_not_match_are_refused(refused):
    save(frames := detected(TIMES))
    put_scans()
    put({"few.txt": pose_row(np.eye(4)) * 11})
    put({"inverse.txt": "".join(pose_row(np.linalg.inv(pose)) for _, pose, _ in frames)})
    assert "11 poses, and there are 12 frames" in refused(*SAVED, "poses=few.txt")
    assert "do not match the scans" in refused(*SAVED, "poses=inverse.txt", "input=scans")
    assert not Path("out").exists()


def test_time_that_runs_backwards_is_named(refused, run):
    save(detected(TIMES[:3]), [f"bag_00000{n}_{t}00000000" for n, t in enumerate([5.1, 5.4, 5.2])])
    assert "backwards by 0.2 s from bag_000001" in refused(*SAVED)
    assert "taken to be fixed" in run(*SAVED, "rate=10", "video=false")


@registers
def test_a_failed_registration_names_its_frames_and_unrelated_scans_are_refused(run, refused):
    save(detected(TIMES))
    put_scans()
    put({"scans/000005.npy": scan(np.eye(4), street=1)})
    assert "scan before: 000005 to 000006." in run(*SAVED, "input=scans", "video=false")
    assert speeds() == pytest.approx([0, 1.2, 10], abs=0.6)
    put({f"scans/{n:06}.npy": scan(np.eye(4), street=n) for n in range(12)})
    assert "not seem to be consecutive" in refused(*SAVED, "input=scans", "output=other")


def test_without_the_registration_library_only_estimated_poses_are_refused(
    run, refused, monkeypatch
):
    monkeypatch.setitem(sys.modules, "small_gicp", None)
    save(detected(TIMES))
    put_scans()
    assert "poses=" in refused(*SAVED, "input=scans")
    assert "needs the extra" in run(*SAVED, "input=scans", "poses=poses.txt", "video=false")
    assert speeds() == pytest.approx([0, 1.2, 10], abs=0.4)
    fitted_checkpoint("dataset.sweeps=3")
    printed = run("predict", "checkpoint=model.ckpt", "input=scans", "pictures=false")
    assert "no sweeps are merged" in printed and "in 12 cloud(s)" in printed


@registers
def test_sweeps_are_never_merged_on_a_bad_pose(run, monkeypatch):
    fitted_checkpoint("dataset.sweeps=3")
    put_scans(times=TIMES[:6])
    put({"scans/000003.npy": scan(np.eye(4), street=1)})
    lags = []
    monkeypatch.setattr(Outputs, "add_cloud", lambda *own: lags.append(own[3].points[:, -1].max()))
    run("predict", "checkpoint=model.ckpt", "input=scans", "output=out")
    assert lags == pytest.approx([0, 0.1, 0.2, 0, 0, 0.1])


@pytest.mark.parametrize("offline", [False, True])
def test_a_signal_leaves_the_tracks_so_far(monkeypatch, offline):
    save(detected(TIMES))

    def signalled(_, source):
        if source.endswith("000006"):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(track, "require_boxes", signalled)
    assert main([*SAVED, "poses=poses.txt", f"offline={offline}"]) == 128 + signal.SIGTERM
    assert [len(found) for found in read_boxes(Path("out/boxes.json")).values()] == [3] * 7
    assert len(table()) == 21


def test_nuscenes_tracks_are_scored_by_the_official_kit(run, data, kits):
    """The labels themselves, without their ids, are lost only in long occlusions."""
    reader = reader_of("nuscenes", data / "nuscenes", ["scene-0916"], points=False)
    benchmark = reader.benchmarks()["nuscenes"](reader)
    truths = [benchmark.truth(number).objects for number in range(len(reader))]
    sure = [replace(t, scores=t.scores + 0.9, velocity=np.nan_to_num(t.velocity)) for t in truths]
    results = benchmark.write(dict(enumerate(sure)), Path())
    dataset = ["dataset=nuscenes", f"dataset.root={data / 'nuscenes'}", "split=[scene-0916]"]
    scorer = ["scorer=official", f"scorer.python={kits}"]
    assert "AMOTA" in run("track", *dataset, f"results={results}", *scorer, "output=out")
    scores = read_scores("out")
    assert scores["car/AMOTA"] > 0.9 and scores["car/MOTA"] > 0.95 and scores["frames"] == 41
