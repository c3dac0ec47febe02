"""The released KITTI weights on other sensors' clouds, with no setting: accuracy, the cars that
are found again after a cloud is changed, and what the fit costs. Name some to run only those."""

import time

import numpy as np

from benchmarks.cars import car_ap, cars_of, nuscenes_cars
from benchmarks.measure import each_in_a_folder, median_seconds, pillars
from benchmarks.peers import DATA
from benchmarks.real import full_kitti_cloud, kitti_clouds, released_checkpoint
from benchmarks.remounting import found_again, remounted, street_tile
from pillars import Detector, SensorFit, read_scores
from pillars.cpu.allocator import keep_freed_memory
from pillars.sensor.estimation import Reading, fit_of
from pillars.sensor.fit import AS_IT_IS

CHANGES = {
    **{f"intensity times {k:g}": {"intensity": k} for k in (3.9, 100, 255, 65535)},
    **{f"ground moved by {z} m": {"shift": (0, 0, z)} for z in (-6, -1, 1.7, 6)},
    **{f"pitch {p}, roll {r}": {"pitch": p, "roll": r} for p, r in ((3, 0), (-25, 0), (0, 25))},
    "pitch 18, roll -17, 5 m higher": {"pitch": 18, "roll": -17, "shift": (0, 0, -5)},
    **{f"turned by {yaw} degrees": {"yaw": yaw} for yaw in (20, 45, 90, 160, -135)},
    "millimetres": {"scale": 1000},
    "map coordinates": {"yaw": 70, "shift": (456_789.1, 5_432_100.9, 310.4)},
}


def accuracy(folder):
    _, clouds, truths = nuscenes_cars()
    ways = {"adapt=false": {"adapt": False}, "default": {}}
    ways |= {f"turns={turns}": {"fit": SensorFit(turns=turns)} for turns in (3, 2)}
    for name, options in ways.items():
        ap = car_ap(Detector(released_checkpoint().network(), **options)(clouds), truths)
        print(f"{len(clouds)} nuScenes keyframes, {name}: Car AP {ap:.3f}", flush=True)
    released_checkpoint(model := folder / "kitti.ckpt").save()
    scene = ["dataset=folder", f"dataset.root={DATA}/custom/sustechpoints", "split=all"]
    for adapt in ("false", "true"):
        places = [f"checkpoint={model}", f"cache={folder}/cache", f"output={folder / adapt}"]
        pillars("evaluate", *scene, *places, f"adapt={adapt}")
        print(f"SUSTechPOINTS, adapt={adapt}: Car AP {read_scores(folder / adapt)['Car/AP']:.3f}")


def changes(_):
    clouds, detector = kitti_clouds(), Detector(released_checkpoint().network())
    own = [cars_of(found.take(found.scores >= 0.5)) for found in detector(clouds)]
    print(f"{sum(map(len, own))} cars score 0.5 or more in {len(clouds)} frames. Found again:")
    for name, change in CHANGES.items():
        again = []
        for cloud, cars in zip(clouds, own, strict=True):
            points, centres = remounted(cloud, cars.boxes[:, :3], **change)
            found = cars_of(detector(points))
            again += list(found_again(centres, found, 0.5 * change.get("scale", 1)))
        print(f"  {name}: {np.mean(again):.1%}", flush=True)


def speed(_):
    keep_freed_memory()
    task, nothing = released_checkpoint().blueprint.task, SensorFit()

    def fit(cloud):
        return fit_of(task, Reading.of(task, cloud, nothing), nothing)

    cropped, scan = kitti_clouds("train") + kitti_clouds(), full_kitti_cloud()
    print(f"The fit changes {sum(fit(c) != AS_IT_IS for c in cropped)} of {len(cropped)} frames.")
    for name, clouds in (("the camera's view", cropped), ("a whole scan", [scan] * 100)):
        print(f"Fitting {name}: {1000 * median_seconds(fit, clouds):.2f} ms", flush=True)
    ways = {"front half": Detector(released_checkpoint().network(), adapt=False)} | {
        f"turns={turns}": Detector(released_checkpoint().network(), fit=SensorFit(turns=turns))
        for turns in (4, 3, 2)
    }
    rounds = [[median_seconds(way, [scan] * 3) for way in ways.values()] for _ in range(5)]
    seconds = np.median(rounds, 0)
    for name, own in zip(ways, seconds, strict=True):
        print(f"{name}: {1000 * own:.0f} ms ({own / seconds[0]:.2f}x)", flush=True)
    detector = Detector(released_checkpoint().network())
    for columns, rows in ((2, 2), (8, 5)):
        tile, start = street_tile([scan], columns, rows), time.perf_counter()
        detector(tile)
        print(f"A tile of {len(tile):,} points: {time.perf_counter() - start:.1f} s", flush=True)


if __name__ == "__main__":
    each_in_a_folder(accuracy, changes, speed)
