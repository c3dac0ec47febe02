"""nuscenes-devkit and waymo-open-dataset."""

import runpy
import tarfile
import time
from pathlib import Path

import numpy as np
from serve import peak_gigabytes, serve

SCORERS = Path(__file__).parents[2] / "pillars/metrics/kits"


def nuscenes_frames(root, version, tokens, sweeps):
    """Per sample: the merged points, and the boxes and velocities in the LiDAR's frame."""
    from nuscenes import NuScenes
    from nuscenes.eval.common.utils import quaternion_yaw
    from nuscenes.utils.data_classes import LidarPointCloud

    tables, frames = NuScenes(version, root, verbose=False), []
    for token in tokens:
        sample = tables.get("sample", token)
        start = time.perf_counter()
        cloud, lags = LidarPointCloud.from_file_multisweep(
            tables, sample, "LIDAR_TOP", "LIDAR_TOP", sweeps
        )
        seconds = time.perf_counter() - start
        _, boxes, _ = tables.get_sample_data(sample["data"]["LIDAR_TOP"])
        world = [tables.get_box(box.token).orientation for box in boxes]
        turns = [box.orientation * turn.inverse for box, turn in zip(boxes, world, strict=True)]
        velocity = [
            t.rotation_matrix @ tables.box_velocity(b.token)
            for b, t in zip(boxes, turns, strict=True)
        ]
        frames.append(
            {
                "points": np.vstack([cloud.points, lags]).T.astype(np.float32),
                "boxes": np.array(
                    [[*b.center, *b.wlh[[1, 0, 2]], quaternion_yaw(b.orientation)] for b in boxes]
                ),
                "velocity": np.array(velocity)[:, :2],
                "seconds": seconds,
            }
        )
    return frames


def nuscenes_load(root, version):
    from nuscenes import NuScenes

    start = time.perf_counter()
    NuScenes(version, root, verbose=False)
    return {"seconds": time.perf_counter() - start, "gigabytes": peak_gigabytes()}


def nuscenes_official(root, version, results, split, output):
    """The devkit's own evaluation, which checks the file as the server does."""
    from nuscenes import NuScenes
    from nuscenes.eval.common.config import config_factory
    from nuscenes.eval.detection.evaluate import DetectionEval

    tables = NuScenes(version, root, verbose=False)
    start = time.perf_counter()
    evaluation = DetectionEval(
        tables, config_factory("detection_cvpr_2019"), results, split, output, False
    )
    summary = evaluation.evaluate()[0].serialize()
    return {
        "NDS": float(summary["nd_score"]),
        "mAP": float(summary["mean_ap"]),
        "seconds": time.perf_counter() - start,
    }


def waymo_frames(path):
    """Per frame: the points, LiDAR after LiDAR and return after return, and the labels."""
    import tensorflow as tf
    from waymo_open_dataset import dataset_pb2
    from waymo_open_dataset.utils import frame_utils

    frames = []
    for record in tf.data.TFRecordDataset(path):
        start = time.perf_counter()
        frame = dataset_pb2.Frame.FromString(record.numpy())
        images, projections, _, pose = frame_utils.parse_range_image_and_camera_projection(frame)
        returns = [
            frame_utils.convert_range_image_to_point_cloud(
                frame, images, projections, pose, index, True
            )[0]
            for index in (0, 1)
        ]
        seconds = time.perf_counter() - start
        points = np.concatenate([cloud for lidar in zip(*returns, strict=True) for cloud in lidar])
        boxes = [label.box for label in frame.laser_labels]
        frames.append(
            {
                "id": f"{frame.context.name}/{frame.timestamp_micros}",
                "points": points[:, [3, 4, 5, 1, 2]],
                "boxes": np.array(
                    [
                        [b.center_x, b.center_y, b.center_z, b.length, b.width, b.height, b.heading]
                        for b in boxes
                    ]
                ),
                "seconds": seconds,
            }
        )
    return frames


def waymo_score(labels, results):
    scorer = runpy.run_path(str(SCORERS / "score_waymo.py"))
    arrays = scorer["load"](labels, results)
    start = time.perf_counter()
    return {"scores": scorer["score"](*arrays), "seconds": time.perf_counter() - start}


def waymo_submission(path):
    """Each shard of an archive, as the official messages read it."""
    from google.protobuf.json_format import MessageToDict
    from waymo_open_dataset.protos import submission_pb2

    with tarfile.open(path) as archive:
        payloads = [archive.extractfile(member).read() for member in archive]
    return [MessageToDict(submission_pb2.Submission.FromString(payload)) for payload in payloads]


if __name__ == "__main__":
    serve(globals())
