"""Users' files and drives, at a usual size and at ten times that. Name some to run only those."""

import numpy as np

from benchmarks.measure import each_in_a_folder, median_seconds, pillars
from benchmarks.peers import DATA
from benchmarks.real import full_kitti_cloud, released_checkpoint
from benchmarks.tracking import crowd
from pillars import load_settings, read_points
from pillars.io.boxes_json import write_boxes


def clouds(folder):
    """`read_points` on text, beside numpy's own reader."""
    for times in (1, 10):
        points = np.tile(full_kitti_cloud(), (times, 1))
        np.savetxt(
            path := folder / "scan.csv", points, "%.3f", ",", header="x,y,z,intensity", comments=""
        )
        theirs = median_seconds(lambda p: np.loadtxt(p, delimiter=",", skiprows=1), [path])
        ours = median_seconds(read_points, [path])
        print(
            f"A CSV of {len(points):,} points: {ours:.2f} s, and numpy {theirs:.2f} s", flush=True
        )


def labels(folder):
    """From one table of 20 boxes a frame to the settings that `dataset=folder` derives."""
    pillars("simulate", "format=folder", "train=1", "val=0", "test=0", f"output={folder}/first")
    head, *rows = (folder / "first/labels/000000.csv").read_text().splitlines()
    rows = (rows * 20)[:20]

    def derive(root):
        return load_settings("dataset=folder", f"dataset.root={root}", f"cache={root}-cache").task()

    for count in (1000, 10_000):
        (root := folder / str(count)).joinpath("points").mkdir(parents=True)
        for number in range(count):
            (root / f"points/{number}.pcd").hardlink_to(folder / "first/points/000000.pcd")
        lines = (f"{number},{row}" for number in range(count) for row in rows)
        (root / "labels.csv").write_text("\n".join([f"frame,{head}", *lines]))
        print(
            f"A table of {20 * count:,} boxes: {median_seconds(derive, [root]):.1f} s", flush=True
        )


def saved_boxes(folder):
    """`track results=`, with 30 objects in a frame."""
    for count in (300, 3000):
        frames = {str(number): found for number, (found, *_) in enumerate(crowd(30, count))}
        write_boxes(folder / "boxes.json", frames)
        for setting in ("video=false", "video=false offline=true", "video=true"):
            output = f"output={folder}/{count}-{setting.replace('=', '-').replace(' ', '-')}"
            _show(
                f"{count:,} frames, {setting}",
                "track",
                f"results={folder}/boxes.json",
                output,
                *setting.split(),
            )


def drives(folder):
    """`track` and `predict` on a real scan, seen from a sensor that rocks back and forth."""
    released_checkpoint(folder / "model.ckpt").save()
    scan = np.fromfile(DATA / "kitti/training/velodyne/000008.bin", np.float32).reshape(-1, 4)
    for count in (15, 150):
        (scans := folder / f"scans{count}").mkdir()
        for number in range(count):
            (scan - np.float32([2 * np.sin(number / 4), 0, 0, 0])).tofile(scans / f"{number}.bin")
        inputs = f"checkpoint={folder}/model.ckpt", f"input={scans}"
        runs = {
            "predict": ["predict", "pictures=false"],
            "track": ["track"],
            "track offline, with pre-labels": ["track", "offline=true", "prelabel=sustechpoints"],
        }
        for number, (name, command) in enumerate(runs.items()):
            _show(f"{count} scans, {name}", *command, *inputs, f"output={folder}/{count}-{number}")


def _show(name, *command):
    print("{}: {:.1f} s, {:.2f} GB".format(name, *pillars(*command)), flush=True)


if __name__ == "__main__":
    each_in_a_folder(clouds, labels, saved_boxes, drives)
