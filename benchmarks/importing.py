"""Each pillar architecture of mmdetection3d, at its full size, before and after import.

The weights are random and seeded, with BatchNorm fitted to the real cloud that both then run on.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.peers import DATA, ask
from benchmarks.real import ten_sweeps
from pillars import Detector, read_points
from pillars.geometry import wrap_angle
from pillars.interop.foreign import import_checkpoint

ARCHITECTURES = {  # config -> the fields that it takes
    "pointpillars_hv_secfpn_8xb6-160e_kitti-3d-3class": "kitti",
    "pointpillars_hv_secfpn_8xb6-160e_kitti-3d-car": "kitti",
    "pointpillars_dv_secfpn_8xb6-160e_kitti-3d-car": "kitti",
    "pointpillars_hv_secfpn_sbn-all_8xb4-2x_nus-3d": "xyzt",
    "pointpillars_hv_fpn_sbn-all_8xb4-2x_nus-3d": "xyzt",
    "pointpillars_hv_secfpn_sbn-all_16xb2-2x_waymo-3d-3class": "xyzit",
    "pointpillars_hv_secfpn_sbn-all_16xb2-2x_waymo-3d-car": "xyzit",
    "centerpoint_pillar02_second_secfpn_8xb4-cyclic-20e_nus-3d": "xyzit",
    "centerpoint_pillar02_second_secfpn_head-circlenms_8xb4-cyclic-20e_nus-3d": "xyzit",
}


def real_cloud(fields):
    if fields == "kitti":
        return read_points(DATA / "kitti/training/velodyne/000008.bin")
    return ten_sweeps()[:, ["xyzit".index(name) for name in fields]]


def differences(found, theirs):
    """`Detections` and a peer's arrays -> for each of the peer's boxes, the largest difference in
    box, velocity or score from the nearest of ours in its class."""
    velocity = [] if found.velocity is None else [found.velocity]
    ours = np.column_stack([found.boxes, *velocity, found.scores])
    gaps = np.column_stack([theirs["boxes"], theirs["scores"]])[:, None] - ours
    gaps[..., 6] = wrap_angle(gaps[..., 6])
    same_class = theirs["labels"][:, None] == found.labels
    return np.where(same_class, np.abs(gaps).max(2), np.inf).min(1, initial=np.inf)


def before_and_after(jobs, folder):
    """(config, changes, cloud) for each job -> our `Detections`, and mmdetection3d's arrays."""
    jobs = [
        {"name": name, "changes": changes, "points": points, "path": str(folder / f"{number}.pth")}
        for number, (name, changes, points) in enumerate(jobs)
    ]
    for job, theirs in zip(jobs, ask("mmdet3d", "random_checkpoints", jobs=jobs), strict=True):
        checkpoint = import_checkpoint(Path(job["path"]), None, folder / "unused.ckpt")
        yield Detector(checkpoint.network(), adapt=False)(job["points"]), theirs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        jobs = [(name, {}, real_cloud(fields)) for name, fields in ARCHITECTURES.items()]
        results = before_and_after(jobs, Path(folder))
        for name, (found, theirs) in zip(ARCHITECTURES, results, strict=True):
            gaps = differences(found, theirs)
            print(
                f"{name}: {len(gaps)} boxes there and {len(found)} here, {(gaps <= 2e-3).sum()}"
                f" within 2e-3, largest difference {gaps.max():.1e}",
                flush=True,
            )
