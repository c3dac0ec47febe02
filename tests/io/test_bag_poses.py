import numpy as np
import pytest

from pillars import Detector
from pillars.geometry.poses import make_poses, yaw_quaternions
from pillars.io.bag_poses import read_bag_poses
from pillars.io.boxes_json import read_boxes
from tests.helpers import fitted_checkpoint, reader_of

rosbag1 = pytest.importorskip("rosbags.rosbag1")
rosbag2 = pytest.importorskip("rosbags.rosbag2")
typesys = pytest.importorskip("rosbags.typesys")

TF, ODOMETRY = "tf2_msgs/msg/TFMessage", "nav_msgs/msg/Odometry"
MOUNT = make_poses(yaw_quaternions(-1.5), [0.9, 0, 1.8])


class Bag:
    def __init__(self, name):
        self.ros1, self.connections = name.endswith(".bag"), {}
        stores = typesys.Stores
        self.store = typesys.get_typestore(stores.ROS1_NOETIC if self.ros1 else stores.LATEST)
        if TF not in self.store.types:
            fields = "geometry_msgs/TransformStamped[] transforms"
            self.store.register(typesys.get_types_from_msg(fields, TF))
        plugin = rosbag2.StoragePlugin.MCAP if "mcap" in name else rosbag2.StoragePlugin.SQLITE3
        self.writer = (
            rosbag1.Writer(name)
            if self.ros1
            else rosbag2.Writer(name, version=9, storage_plugin=plugin)
        )

    def make(self, kind, *values):
        return self.store.types[kind.replace("/", "/msg/")](*values)

    def header(self, time, frame):
        stamp = self.make("builtin_interfaces/Time", *divmod(round(time * 1e6) * 1000, 10**9))
        return self.make("std_msgs/Header", *[0] * self.ros1, stamp, frame)

    def parts(self, kind, pose):
        w = np.sqrt(np.trace(pose)) / 2
        x, y, z = (pose - pose.T)[[2, 0, 1], [1, 2, 0]] / (4 * w)
        return self.make(kind, *pose[:3, 3]), self.make("geometry_msgs/Quaternion", x, y, z, w)

    def write(self, topic, time, message):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        serialise = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        self.writer.write(self.connections[topic], round(time * 1e9), serialise(message, kind))

    def tf(self, topic, time, parent, child, pose):
        move = self.make("geometry_msgs/Transform", *self.parts("geometry_msgs/Vector3", pose))
        stamped = self.make(
            "geometry_msgs/TransformStamped", self.header(time, parent), child, move
        )
        self.write(topic, time, self.make("tf2_msgs/TFMessage", [stamped]))

    def odometry(self, time, child, pose):
        place = self.make("geometry_msgs/Pose", *self.parts("geometry_msgs/Point", pose))
        twist = self.make("geometry_msgs/Twist", *[self.make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        place = self.make("geometry_msgs/PoseWithCovariance", place, np.zeros(36))
        twist = self.make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
        message = self.make("nav_msgs/Odometry", self.header(time, "odom"), child, place, twist)
        self.write("/odom", time, message)

    def cloud(self, time, points):
        names = ("x", "y", "z", "intensity")
        fields = [self.make("sensor_msgs/PointField", f, 4 * n, 7, 1) for n, f in enumerate(names)]
        data = np.frombuffer(points.tobytes(), np.uint8)
        layout = 1, len(points), fields, False, 16, len(data), data, True
        header = self.header(time, "lidar")
        self.write("/points", time, self.make("sensor_msgs/PointCloud2", header, *layout))


def vehicle_at(time):
    return make_poses(yaw_quaternions(0.2 * time), [5 * time, 1, 0])


@pytest.mark.parametrize("name", ["drive.bag", "sqlite", "mcap"])
@pytest.mark.parametrize("source", ["tf", "odometry", "wheels"])
def test_the_sensors_poses_come_through_the_chain(name, source, tmp_path):
    bag = Bag(name)
    with bag.writer:
        bag.tf("/tf_static", 1, "/base_link", "/lidar", MOUNT)
        for time in np.arange(1, 2.01, 0.1):
            bag.tf("/tf", time, "base_link", "wheel", vehicle_at(9 * time))
            if source == "tf":
                bag.tf("/tf", time, "map", "odom", vehicle_at(round(time)))
                bag.tf("/tf", time, "odom", "base_link", vehicle_at(time))
            elif source == "odometry":
                bag.odometry(time, "base_link", vehicle_at(time))
    found = read_bag_poses(tmp_path / name, "lidar", times := np.array([0.2, 1.03, 1.77]))
    if source == "wheels":
        assert found is None
        return
    poses, known, world = found
    assert known.tolist() == [False, True, True] and world == "odom"
    np.testing.assert_allclose(poses[1:], [vehicle_at(t) @ MOUNT for t in times[1:]], atol=1e-5)


def test_a_ten_sweep_model_finds_the_same_boxes_in_a_bag_as_in_the_dataset(run, nuscenes, tmp_path):
    small = ["encoder.channels=[8]", "backbone.channels=[8,8,8]", "backbone.layers=[1,1,1]"]
    fitted_checkpoint("dataset=nuscenes", "dataset.root=PATH", "head=center", *small)
    reader = reader_of("nuscenes", nuscenes, "val")
    sweeps = reader.index["sweeps"][reader.samples["sweep"][0] : reader.samples["sweep"][2] + 1]
    bag = Bag("drive")
    with bag.writer:
        bag.tf("/tf_static", 1, "base_link", "lidar", MOUNT)
        for sweep in sweeps:
            time, file = sweep["timestamp"] / 1e6, nuscenes / sweep["file"].decode()
            bag.tf("/tf", time, "odom", "base_link", sweep["pose"] @ np.linalg.inv(MOUNT))
            bag.cloud(time, np.fromfile(file, np.float32).reshape(-1, 5)[:, :4])
    settings = ["checkpoint=model.ckpt", "input=drive", "adapt=false", "pictures=false"]
    assert "poses from the bag" in run("predict", *settings, "output=out")
    found, detector = (
        list(read_boxes(tmp_path / "out/boxes.json").values()),
        Detector.load("model.ckpt", adapt=False),
    )
    for number, own in enumerate(found[::10]):
        expected = detector(reader.points(number))
        assert len(own) == len(expected) > 20
        np.testing.assert_allclose(own.boxes[:10], expected.boxes[:10], rtol=1e-4, atol=1e-3)
    run("predict", *settings, "sweeps=1", "output=single")
    *_, single = read_boxes(tmp_path / "single/boxes.json").values()
    assert np.abs(single.scores[:10] - found[-1].scores[:10]).max() > 1e-3
