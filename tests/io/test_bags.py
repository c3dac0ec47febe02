from hashlib import md5
from pathlib import Path

import numpy as np
import pytest

from pillars import InputError
from pillars.io.sources import Sources
from pillars.task import PointFormat
from tests.helpers import XYZI, cloud

rosbag1 = pytest.importorskip("rosbags.rosbag1")
rosbag2 = pytest.importorskip("rosbags.rosbag2")
typesys = pytest.importorskip("rosbags.typesys")

CLOUD = "sensor_msgs/msg/PointCloud2"


def write_bag(name, topics, clouds=(), kind=CLOUD, compressed=False):
    """ROS 1 if the name ends in .bag; else a ROS 2 folder, of MCAP if the name says so."""
    ros1 = name.endswith(".bag")
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if ros1 else typesys.Stores.LATEST)
    make, serialise = store.types, store.serialize_ros1 if ros1 else store.serialize_cdr
    plugin = rosbag2.StoragePlugin.MCAP if "mcap" in name else rosbag2.StoragePlugin.SQLITE3
    fields = [make["sensor_msgs/msg/PointField"](f, 4 * n, 7, 1) for n, f in enumerate(XYZI)]
    writer = (
        rosbag1.Writer(name) if ros1 else rosbag2.Writer(name, version=9, storage_plugin=plugin)
    )
    if compressed:
        writer.set_compression(rosbag2.CompressionMode.FILE, rosbag2.CompressionFormat.ZSTD)
    with writer as bag:
        for topic in topics:
            known = (
                {"typestore": store}
                if kind == CLOUD
                else {"msgdef": "uint8 a", "md5sum": md5(b"uint8 a").hexdigest()}
            )
            connection = bag.add_connection(topic, kind, **known)
            for second, points in enumerate(clouds):
                stamp = make["builtin_interfaces/msg/Time"](second, 0)
                header = make["std_msgs/msg/Header"](*[0] * ros1, stamp, "lidar")
                data = np.frombuffer(points.tobytes(), np.uint8)
                message = make[CLOUD](
                    header, 1, len(points), fields, False, 16, len(data), data, True
                )
                bag.write(connection, second * 10**9, serialise(message, CLOUD))
    return Path(name)


def clouds_in(path, **options):
    found = [item for _, item in Sources(path, PointFormat(), **options)]
    if isinstance(found[0], InputError):
        raise found[0]
    return found


@pytest.mark.parametrize("name", ["drive.bag", "sqlite", "mcap"])
def test_each_kind_of_bag_gives_its_topics_clouds(name):
    written = [cloud(50), cloud(0), cloud(7, 1)]
    path = write_bag(name, ["/front", "/rear"], written)
    with pytest.raises(InputError, match="topic=: /front, /rear"):
        clouds_in(path)
    for source in [path, *path.glob("*.mcap"), *path.glob("*.db3")]:
        found = clouds_in(source, topic="rear")
        assert [item.points.tolist() for item in found] == [points.tolist() for points in written]


def test_raw_packets_and_a_cut_recording_are_explained():
    path = write_bag("raw.bag", ["/velodyne_packets"], kind="velodyne_msgs/msg/VelodyneScan")
    with pytest.raises(InputError, match=r"raw packets.*driver"):
        clouds_in(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="not a whole bag"):
        clouds_in(path)


def test_a_real_ousters_empty_returns_are_dropped_and_counted(data):
    found = clouds_in(data / "formats/ouster.mcap")
    dropped, kept = (
        sum(f(item) for item in found)
        for f in (lambda c: c.dropped["no return"], lambda c: len(c.points))
    )
    assert dropped / (dropped + kept) == pytest.approx(0.65, abs=0.01)
    assert all(item.points[:, :3].any(1).all() for item in found)


def test_a_compressed_bag_is_read_beside_a_plain_one():
    Path("bags").mkdir()
    write_bag("bags/plain", ["/a"], [cloud(5)])
    write_bag("bags/packed", ["/a"], [cloud(6)], compressed=True)
    assert [len(item.points) for item in clouds_in(Path("bags"))] == [6, 5]


@pytest.mark.parametrize("name", ["livox.bag", "livox"])
def test_livoxs_own_message_holds_points(name):
    ros1, points = name.endswith(".bag"), [[1, 2, 3, 40], [5, 6, 7, 80]]
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if ros1 else typesys.Stores.LATEST)
    point, kind = (f"livox_ros_driver2/msg/Custom{part}" for part in ("Point", "Msg"))
    fields = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n"
    fields += "uint8 reflectivity\nuint8 tag\nuint8 line"
    store.register(typesys.get_types_from_msg(fields, point))
    fields = "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\n"
    store.register(typesys.get_types_from_msg(fields + "uint8[3] rsvd\nCustomPoint[] points", kind))
    make = store.types
    header = make["std_msgs/msg/Header"](*[0] * ros1, make["builtin_interfaces/msg/Time"](1, 0), "")
    message = make[kind](
        header, 0, 2, 0, np.zeros(3, "u1"), [make[point](0, *p, 0, 0) for p in points]
    )
    with rosbag1.Writer(name) if ros1 else rosbag2.Writer(name, version=9) as bag:
        serialise = store.serialize_ros1 if ros1 else store.serialize_cdr
        bag.write(bag.add_connection("/livox", kind, typestore=store), 0, serialise(message, kind))
    assert clouds_in(Path(name))[0].points.tolist() == points
