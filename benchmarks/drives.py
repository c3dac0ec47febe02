"""`pillars track` on real consecutive scans with no poses given, and the released KITTI weights:
its motion, what offline tracks add to Car AP, and fine-tuning on them.

KITTI tracking's sequence 0 is the raw drive 2011_09_26_drive_0005; give its folder.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.cars import SCENES, car_ap, counted, nuscenes_cars
from benchmarks.kitti_tracking import Sequence, unpack
from benchmarks.measure import median_seconds, pillars
from benchmarks.real import released_checkpoint
from pillars import Detector, read_points
from pillars.geometry.poses import transform_boxes, yaw_pose
from pillars.io.boxes_json import read_boxes
from pillars.io.pose_files import read_poses
from pillars.tracking.odometry import Odometry

_EARTH = 6_378_137  # metres


def gps_poses(folder, name):
    """(F, 4, 4) of the LiDAR, from KITTI's latitudes, longitudes, heights and angles."""
    rows, poses = np.loadtxt(folder / f"oxts/{name}.txt"), []
    mount = (folder / f"calib/{name}.txt").read_text().split("Tr_imu")[1].split()[1:13]
    lidar_from_imu = np.array([*mount, 0, 0, 0, 1], float).reshape(4, 4)
    scale = _EARTH * np.cos(np.radians(rows[0, 0]))
    for latitude, longitude, height, roll, pitch, yaw in rows[:, :6]:
        about_x, about_y = np.ix_(*[[2, 0, 1, 3]] * 2), np.ix_(*[[1, 2, 0, 3]] * 2)
        pose = yaw_pose(yaw) @ yaw_pose(pitch)[about_y] @ yaw_pose(roll)[about_x]
        north = np.log(np.tan(np.radians(45 + latitude / 2)))
        pose[:3, 3] = scale * np.radians(longitude), scale * north, height
        poses.append(pose @ np.linalg.inv(lidar_from_imu))
    return np.array(poses)


def report(name, output, truths, poses, part=list):
    steps = [
        (np.linalg.inv(each[:-1]) @ each[1:])[:, :3, 3]
        for each in (poses, read_poses(output / "poses.txt").poses)
    ]
    error = np.median(np.linalg.norm(steps[0] - steps[1], axis=1))
    print(f"{name}: a step is off by {100 * error:.1f} cm (median)")
    for least in (0.5, 0.7):
        own, tracked = (
            car_ap(part(read_boxes(output / file).values()), truths, least)
            for file in ("detections.json", "boxes.json")
        )
        print(f"  Car AP at IoU {least}: {100 * own:.1f}; offline {100 * tracked:.1f}", flush=True)


def track(folder, clouds, name, *settings):
    output, every = folder / name, ["offline=true", "video=false", *settings]
    pillars(
        "track", f"checkpoint={folder}/kitti.ckpt", f"input={clouds}", f"output={output}", *every
    )
    return output


def kitti_truths(sequence, clouds, poses=None):
    """Vans count neither way. KITTI labels only what the camera makes out, so with `poses`, nor
    does a parked car in the frames where it has no label."""
    rows = sequence.labels[np.isin(sequence.labels[:, 2], ["Car", "Van"])]
    frames, ids = rows[:, :2].astype(int).T
    boxes, parked = sequence.lidar_boxes(rows[:, 10:17].astype(float)), {}
    for id in np.unique(ids) if poses is not None else ():
        own = np.flatnonzero(ids == id)[[0, -1]]
        first, last = (transform_boxes(boxes[[n]], poses[frames[n]])[0] for n in own)
        if np.hypot(*(first - last)[:2]) < 1:
            parked[id] = first
    truths = []
    for number, cloud in enumerate(clouds):
        own = frames == number
        others = np.reshape([box for id, box in parked.items() if id not in ids[own]], (-1, 7))
        others = transform_boxes(others, np.linalg.inv(poses[number])) if parked else others
        counts = counted(cloud, boxes[own]) & (rows[own, 2] == "Car")
        truths.append((np.vstack([boxes[own], others]), np.pad(counts, (0, len(others)))))
    return truths


def labelled_part(sequence, frames):
    """Each frame's boxes that are in the image, and not mostly in a region marked DontCare."""
    for number, found in enumerate(frames):
        rows = sequence.calibration.camera_objects(found.boxes, found.names, found.scores)
        words = sequence.labels[(sequence.labels[:, [0, 2]] == [str(number), "DontCare"]).all(1)]
        boxes, regions = rows.image_boxes[:, None], words[:, 6:10].astype(float)
        sides = np.minimum(boxes[..., 2:], regions[:, 2:]) - np.maximum(
            boxes[..., :2], regions[:, :2]
        )
        ignored = sides.clip(0).prod(2) > (boxes[..., 2:] - boxes[..., :2]).prod(2) / 2
        yield found.take((rows.truncation < 0.9) & ~ignored.any(1))


def kitti(folder, drive):
    unpack(folder)
    sequence, scans = Sequence.read(folder, 0), drive / "velodyne_points/data"
    clouds = [read_points(path) for path in sorted(scans.glob("*.bin"))]
    odometry, detector = Odometry(), Detector(released_checkpoint().network())
    registering = median_seconds(lambda cloud: odometry(cloud, 0.1), clouds[:30])
    detecting = median_seconds(detector, clouds[:10])
    print(f"A scan: registration {1000 * registering:.0f} ms, detection {1000 * detecting:.0f} ms")
    output, poses = (
        track(folder, scans, "kitti", "score_threshold=0"),
        gps_poses(folder, sequence.name),
    )
    for name, known in (("as labelled", None), ("with parked cars throughout", sequence.poses)):
        truths = kitti_truths(sequence, clouds, known)
        report(f"KITTI, 10 Hz, {name}", output, truths, poses, partial(labelled_part, sequence))


def nuscenes_folder(folder, scene):
    """-> a folder of links to a scene's keyframes, their clouds, truths and poses."""
    reader, clouds, truths = nuscenes_cars([scene])
    keyframes = [reader.keyframe(number) for number in range(len(reader))]
    (folder / scene).mkdir(exist_ok=True)
    for path in (reader.root / keyframe["file"].decode() for keyframe in keyframes):
        if not (link := folder / scene / path.name).exists():
            link.symlink_to(path)
    return folder / scene, clouds, truths, np.array([keyframe["pose"] for keyframe in keyframes])


def nuscenes(folder):
    for scene in SCENES:
        scans, _, truths, poses = nuscenes_folder(folder, scene)
        output = track(folder, scans, f"{scene}-tracks", "score_threshold=0")
        report(f"nuScenes {scene}, 2 Hz", output, truths, poses)


def fine_tuning(folder):
    """On one scene's model-labelled tracks; scored on the other."""
    taught, (_, clouds, truths) = SCENES[1], nuscenes_cars(SCENES[:1])
    labels = track(folder, nuscenes_folder(folder, taught)[0], "labels", "prelabel=sustechpoints")
    data = ["dataset=folder", f"dataset.root={labels}/sustechpoints", f"cache={folder}/cache"]
    seconds, _ = pillars("train", *data, f"weights={folder}/kitti.ckpt", f"output={folder}/tuned")
    before, after = (
        car_ap(Detector.load(folder / path)(clouds), truths)
        for path in ("kitti.ckpt", "tuned/checkpoints/best.ckpt")
    )
    print(f"Car AP on {SCENES[0]}: {100 * before:.1f}; after {seconds:.0f} s, {100 * after:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive", type=Path)
    drive = parser.parse_args().drive.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        released_checkpoint((folder := Path(scratch)) / "kitti.ckpt").save()
        kitti(folder, drive)
        nuscenes(folder)
        fine_tuning(folder)
