"""Scoring beside the official kits, on random boxes at the size of the validation sets, and on
real ones for KITTI. Name some to run only those."""

import os
import shutil
import subprocess
import tarfile
import time

import numpy as np

from benchmarks.measure import compare, each_in_a_folder, median_seconds, pillars
from benchmarks.peers import DATA, ask
from benchmarks.synthetic import nuscenes_results, waymo_frame, write_nuscenes_tables
from pillars import load_settings, read_scores
from pillars.io.waymo.objects import write_objects
from pillars.metrics import KittiMetric, NuScenesMetric, WaymoMetric
from pillars.metrics.evaluation import Evaluation

WAYMO_SIZE = {"labels": 80, "detections": 300}


def kitti(folder):
    """A real detector's results on all of val. KITTI_EVALUATOR names the official C++ program,
    built to take a folder of labels and one that has the results under data/."""
    with tarfile.open(DATA / "scoring/kitti-labels.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    root = folder / "kitti-labels"
    results = shutil.copytree(root / "results/mmdet3d", folder / "results/data")
    places = ["dataset=kitti", f"dataset.root={root}", f"cache={folder}/cache"]
    for number in range(2):  # the first may compile
        seconds, _ = pillars("evaluate", *places, f"results={results}", f"output={folder}/{number}")
    print(f"KITTI val, the whole `pillars evaluate`, imports and report included: {seconds:.1f} s")
    settings = load_settings(*places)

    def score(_):
        task = settings.task()
        evaluation = Evaluation(settings.reader(task, "val"), KittiMetric(task.classes))
        evaluation.add_saved(results)
        evaluation.finish()

    ours = median_seconds(score, range(3))
    if program := os.environ.get("KITTI_EVALUATOR"):
        start = time.perf_counter()
        subprocess.run(
            [program, root / "training/label_2", results.parent], capture_output=True, check=True
        )
        theirs = time.perf_counter() - start
        compare("KITTI val, files to scores", "the evaluator", theirs, ours)
        compare("KITTI val, the whole command", "the evaluator", theirs, seconds)
    else:
        print(f"KITTI val, files to scores: {ours:.2f} s. Set KITTI_EVALUATOR to compare.")


def nuscenes(folder):
    """150 scenes of 40 samples, 300 boxes each. Neither side's imports or table loading count."""
    root, random = folder / "nuscenes", np.random.default_rng(0)
    write_nuscenes_tables(root, ["val"], samples=40, objects=40)
    places = ["dataset=nuscenes", f"dataset.root={root}", f"cache={folder}/cache"]
    settings = load_settings(*places)
    reader = settings.reader(settings.task(), "val")
    benchmark = reader.benchmarks()["nuscenes"](reader)
    results = {i: nuscenes_results(random, benchmark.truth(i), 300) for i in range(len(reader))}
    path = benchmark.write(results, folder)
    seconds, _ = pillars("evaluate", *places, f"results={path}", f"output={folder}/scores")
    theirs = ask(
        "kits",
        "nuscenes_official",
        root=str(root),
        version="v1.0-trainval",
        results=str(path),
        split="val",
        output=str(folder),
    )
    start, evaluation = time.perf_counter(), Evaluation(reader, NuScenesMetric())
    evaluation.add_saved(path)
    evaluation.finish()
    compare("nuScenes, file to scores", "devkit", theirs["seconds"], time.perf_counter() - start)
    print(f"  The whole `pillars evaluate`, imports included: {seconds:.1f} s")
    print(f"  NDS differs by {abs(read_scores(folder / 'scores')['NDS'] - theirs['NDS']):.1e}")


def waymo(folder, count=400):
    """Both start from arrays in memory."""
    frames = _write_waymo(folder, count)
    for _ in range(2):  # the first loads the kernels
        start, metric = time.perf_counter(), WaymoMetric()
        for truth, found in frames:
            metric.update(truth, found)
        scores, seconds = metric.compute(), time.perf_counter() - start
    theirs = ask(
        "kits", "waymo_score", labels=f"{folder}/labels.bin", results=f"{folder}/results.bin"
    )
    compare(f"Waymo, {count} frames", "the op", theirs["seconds"], seconds)
    print(f"  Scores differ by {max(abs(scores[k] - v) for k, v in theirs['scores'].items()):.1e}")


def waymo_val(folder):
    _write_waymo(folder, 40_000)
    files = [f"labels={folder}/labels.bin", f"results={folder}/results.bin", f"output={folder}/val"]
    seconds, gigabytes = pillars("evaluate", "dataset=waymo", *files)
    print(f"Waymo, 40,000 frames from files: {seconds:.0f} s, {gigabytes:.1f} GB")


def _write_waymo(folder, count):
    random = np.random.default_rng(0)
    frames = [waymo_frame(random, **WAYMO_SIZE) for _ in range(count)]
    keys = [
        (f"{10**19 + n // 200}_7625_000_7645_000", 1_550_000_000_000_000 + n) for n in range(count)
    ]
    for name, side in zip(("labels", "results"), zip(*frames, strict=True), strict=True):
        write_objects(folder / f"{name}.bin", dict(zip(keys, side, strict=True)))
    return frames


if __name__ == "__main__":
    each_in_a_folder(kitti, waymo, waymo_val, nuscenes)
