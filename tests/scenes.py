"""A made-up street of four cars, and its files as each tool writes them."""

import json
from pathlib import Path

import numpy as np

from pillars.geometry.poses import make_poses, transform, yaw_quaternions
from pillars.io.pcd import write_pcd
from tests.helpers import XYZI

CARS = np.array(
    [
        [12, 4, -0.9, 4.4, 1.9, 1.6, 0.2],
        [18, -5, -0.9, 4.4, 1.9, 1.6, 0.7],
        [25, 6, -0.9, 4.4, 1.9, 1.6, -0.5],
        [31, -3, -0.9, 4.4, 1.9, 1.6, 2.9],
    ]
)
HEADER = "class,x,y,z,length,width,height,yaw"


def street(seed=0, cars=CARS):
    """(N, 4): flat ground, and 200 points inside each car."""
    random = np.random.default_rng(seed)
    parts = [random.uniform([2, -15, -1.73], [40, 15, -1.71], (2000, 3))]
    for box in cars:
        own = random.uniform(-0.48, 0.48, (200, 3)) * box[3:6]
        parts.append(transform(own, make_poses(yaw_quaternions(box[6]), box[:3])))
    xyz = np.concatenate(parts)
    return np.column_stack([xyz, random.uniform(0, 1, len(xyz))]).astype(np.float32)


def rows(name="Car", cars=CARS, prefix=""):
    return "".join(f"{prefix}{name},{','.join(map(str, box))}\n" for box in cars.tolist())


def put(files):
    """Text as it is, an array in the format of its suffix, and anything else as JSON."""
    for name, content in files.items():
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            write_cloud(path, content)
        else:
            path.write_bytes(
                (content if isinstance(content, str) else json.dumps(content)).encode()
            )


def write_cloud(path, points):
    match path.suffix.lower():
        case ".pcd":
            write_pcd(path, points, XYZI)
        case ".bin":
            points.tofile(path)
        case ".npy" | ".npz" as suffix:
            with path.open("wb") as file:
                (np.save if suffix == ".npy" else np.savez)(file, points)
        case ".csv":
            np.savetxt(path, points, delimiter=",", header="x,y,z,intensity", comments="")
        case _:
            np.savetxt(path, points)


def _xyz(values):
    return dict(zip("xyz", values, strict=True))


def figures(cars=CARS, ahead="y"):
    """Supervisely's, whose boxes point along y."""
    made = []
    for number, (*centre, length, width, height, yaw) in enumerate(cars.tolist()):
        sizes = (width, length, height) if ahead == "y" else (length, width, height)
        turn = yaw - np.pi / 2 if ahead == "y" else yaw
        parts = {"position": centre, "dimensions": sizes, "rotation": (0, 0, turn)}
        geometry = {key: _xyz(values) for key, values in parts.items()}
        made.append({"objectKey": f"k{number}", "geometryType": "cuboid_3d", "geometry": geometry})
    return made


def objects(**more):
    return [{"key": f"k{number}", "classTitle": "Car", **more} for number in range(len(CARS))]


def tracklets(frames, order=(5, 4, 3), bottom=True):
    """`order` is the columns of a box that stand under h, w and l."""
    items = ""
    for box in CARS:
        z = box[2] - bottom * box[5] / 2
        pose = f"<item><tx>{box[0]}</tx><ty>{box[1]}</ty><tz>{z}</tz><rx>0</rx><ry>0</ry>"
        pose += f"<rz>{box[6]}</rz></item>\n"
        sizes = "".join(f"<{t}>{box[c]}</{t}>" for t, c in zip("hwl", order, strict=True))
        items += f"<item><objectType>Car</objectType>{sizes}<first_frame>0</first_frame>\n"
        items += f"<poses>{pose * frames}</poses></item>\n"
    start = '<?xml version="1.0" standalone="yes" ?>\n<!DOCTYPE boost_serialization>\n'
    return f"{start}<boost_serialization><tracklets>{items}</tracklets></boost_serialization>\n"


def kitti_rows(order=(5, 4, 3)):
    """labelCloud's, in the LiDAR's frame."""
    values = CARS[:, [*order, 0, 1, 2, 6]].tolist()
    return "".join(f"Car 0 0 0 0 0 0 0 {' '.join(map(str, row))}\n" for row in values)
