"""What else users wait for, and how time and memory grow. Name some to run only those."""

from pathlib import Path

import laspy
import numpy as np
import trimesh

from benchmarks.measure import each_in_a_folder, median_seconds, pillars
from benchmarks.peers.serve import peak_gigabytes
from benchmarks.real import KITTI, full_kitti_cloud, kitti_clouds, released_checkpoint, ten_sweeps
from pillars import Detector, load_settings, read_points
from pillars.cpu.allocator import keep_freed_memory


def commands(folder):
    released_checkpoint(folder / "model.ckpt").save()
    (folder / "clouds").mkdir()
    for number, cloud in enumerate(kitti_clouds()):
        cloud.tofile(folder / f"clouds/{number}.bin")
    model = f"checkpoint={folder}/model.ckpt"
    runs = {
        "predict, 50 frames": ["predict", model, f"input={folder}/clouds"],
        "the same with no pictures": ["predict", model, f"input={folder}/clouds", "pictures=false"],
        "evaluate, 50 frames": ["evaluate", model, *KITTI],
        "prepare, 158 frames": ["prepare", *KITTI],
    }
    for number, (name, arguments) in enumerate(runs.items()):
        print(f"{name}: {pillars(*arguments, f'output={folder}/{number}')[0]:.1f} s", flush=True)


def sizes(_):
    """The released network, and the Waymo one with random weights on a full turn with noise."""
    keep_freed_memory()
    detector, small = Detector(released_checkpoint().network()), kitti_clouds()[10]
    clouds = {
        "A KITTI frame": small,
        "Ten times its points": _thickened(small, 10),
        "A hundred times": _thickened(small, 100),
        "A 360-degree KITTI cloud": full_kitti_cloud(),
        "The ten-sweep cloud": ten_sweeps()[:, :4] * np.float32([1, 1, 1, 1 / 255]),
    }
    for name, cloud in clouds.items():
        _show(name, detector, cloud)
    turn = _thickened(full_kitti_cloud(), 2)[:180_000] + np.float32([0, 0, 1.73, 0])
    for head in ("anchor", "center"):
        network = load_settings("dataset=waymo", f"head={head}").blueprint().build()
        _show(f"Waymo's network, {head} head", Detector(network), np.pad(turn, [(0, 0), (0, 1)]))


def calls(_):
    """10,000 calls of the default small network, each on a cloud of another size."""
    keep_freed_memory()
    detector, clouds = Detector(load_settings().blueprint().build()), kitti_clouds()
    random, marks = np.random.default_rng(0), []
    for call in range(1, 10_001):
        detector(clouds[call % len(clouds)][: random.integers(20_000)])
        if call in (100, 1000, 2000, 5000, 10_000):
            marks.append(f"{call:,}: {1000 * peak_gigabytes():.0f} MB")
    print("Peak memory after so many calls:", "; ".join(marks))


def inspecting(folder):
    pillars("simulate", "format=folder", "train=25", "val=0", "test=0", f"output={folder}/first")
    for count in (1000, 10_000):
        for kind, suffix in (("points", "pcd"), ("labels", "csv")):
            (folder / f"{count}/{kind}").mkdir(parents=True)
            for number in range(count):
                link = folder / f"{count}/{kind}/{number}.{suffix}"
                link.hardlink_to(folder / f"first/{kind}/{number % 100:06}.{suffix}")
        places = [
            f"dataset.root={folder}/{count}",
            f"cache={folder}/cache",
            f"output={folder}/page{count}",
        ]
        seconds, gigabytes = pillars("inspect", "dataset=folder", *places)
        print(f"inspect, {count:,} frames: {seconds:.0f} s, {gigabytes:.2f} GB", flush=True)


def reading(folder):
    """A million points, beside the format's library giving its own object."""
    points = _thickened(full_kitti_cloud(), 9)[:1_000_000]
    las = laspy.create(point_format=3)
    las.xyz = points[:, :3]
    for suffix in ("las", "laz"):
        las.write(folder / f"scan.{suffix}")
    trimesh.PointCloud(points[:, :3]).export(folder / "scan.ply")
    np.save(folder / "scan.npy", points)
    libraries = {"las": _las, "laz": _las, "ply": trimesh.load, "npy": np.load}
    for suffix, read in libraries.items():
        theirs, ours = (
            median_seconds(f, [folder / f"scan.{suffix}"] * 5) for f in (read, read_points)
        )
        print(f".{suffix}: the library {1000 * theirs:.1f} ms, read_points {1000 * ours:.1f} ms")


def _las(path: Path):
    return laspy.read(path).xyz


def _thickened(cloud, times):
    noise = np.random.default_rng(0).normal(0, [0.1, 0.1, 0.02, 0], (times * len(cloud), 4))
    return (np.tile(cloud, (times, 1)) + noise).astype(np.float32)


def _show(name, detector, cloud):
    seconds = median_seconds(detector, [cloud] * 3)
    print(
        f"{name}, {len(cloud):,} points: {1000 * seconds:.0f} ms, {peak_gigabytes():.2f} GB so far",
        flush=True,
    )


if __name__ == "__main__":
    each_in_a_folder(commands, sizes, calls, inspecting, reading)
