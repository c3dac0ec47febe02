"""Messages from ROS 1 bags, ROS 2 bags and MCAP files."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pillars.errors import InputError, require_extra, suggestion

BAG_SUFFIXES = (".bag", ".db3", ".mcap")

_CLOUD = "sensor_msgs/msg/PointCloud2"
_LIVOX = re.compile(r"livox\w*/msg/CustomMsg")
# As Livox's drivers define them. Older ROS 2 bags store no definitions.
_LIVOX_TYPES = {
    "CustomPoint": "uint32 offset_time, float32 x, float32 y, float32 z, uint8 reflectivity,"
    " uint8 tag, uint8 line",
    "CustomMsg": "std_msgs/Header header, uint64 timebase, uint32 point_num, uint8 lidar_id,"
    " uint8[3] rsvd, CustomPoint[] points",
}
_RAW_WORDS = ("packet", "velodynescan", "pandarscan", "rslidarscan")


@dataclass(frozen=True)
class _Topic:
    kind: str  # the message type
    count: int
    messages: Callable[[], Iterator[Any]]


def is_bag(path: Path) -> bool:
    if path.is_dir():  # as ROS 2 records them
        parts = (file.suffix in (".db3", ".mcap", ".zstd") for file in path.iterdir())
        return (path / "metadata.yaml").is_file() and any(parts)
    return path.suffix.lower() in BAG_SUFFIXES


def count_messages(path: Path, topic: str | None) -> int:
    with _opened(path) as topics:
        return _choose(topics, topic, path).count


def read_messages(path: Path, topic: str | None) -> Iterator[Any]:
    """The clouds, one at a time. `topic` may be None if only one has any."""
    with _opened(path) as topics:
        yield from _choose(topics, topic, path).messages()


def read_kinds(path: Path, kinds: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """Every message of these types, with its topic."""
    with _opened(path) as topics:
        for name, topic in topics.items():
            if topic.kind in kinds:
                yield from ((name, message) for message in topic.messages())


def seconds(stamp: Any) -> float:
    return stamp.sec + stamp.nanosec / 1e9


@contextmanager
def _opened(path: Path) -> Iterator[dict[str, _Topic]]:
    require_extra("ros", f"Reading {path}", "rosbags", "mcap")
    try:
        with ExitStack() as stack:
            # rosbags takes only the MCAP files of ROS 2.
            find_topics = _mcap_topics if path.suffix.lower() == ".mcap" else _bag_topics
            yield find_topics(path, stack)
    except InputError:
        raise
    except Exception as error:  # each storage and compression has errors of its own
        raise InputError(
            f"{path} is not a whole bag ({error!r}). If the recording was cut short, mend it with"
            " `rosbag reindex`, `ros2 bag reindex` or `mcap recover`."
        ) from None


def _bag_topics(path: Path, stack: ExitStack) -> dict[str, _Topic]:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    bag = stack.enter_context(AnyReader([path], default_typestore=get_typestore(Stores.LATEST)))

    def topic(info: Any) -> _Topic:
        def messages() -> Iterator[Any]:
            decode = _decoder(info.msgtype, ros1=path.suffix.lower() == ".bag")
            return (decode(raw, info.msgtype) for *_, raw in bag.messages(info.connections))

        return _Topic(info.msgtype or "several types", info.msgcount, messages)

    return {name: topic(info) for name, info in bag.topics.items()}


def _mcap_topics(path: Path, stack: ExitStack) -> dict[str, _Topic]:
    from mcap.reader import SeekingReader

    bag = SeekingReader(stack.enter_context(path.open("rb")), validate_crcs=True)
    if (summary := bag.get_summary()) is None:
        raise ValueError("it has no index")
    counts = summary.statistics.channel_message_counts if summary.statistics else {}

    def topic(channel: Any) -> _Topic:
        def messages() -> Iterator[Any]:
            decode = _decoder(kind, ros1=channel.message_encoding == "ros1")
            return (decode(m.data, kind) for *_, m in bag.iter_messages([channel.topic]))

        schema = summary.schemas.get(channel.schema_id)
        kind = schema.name.replace("/msg/", "/").replace("/", "/msg/") if schema else "no type"
        same = (number for number, c in summary.channels.items() if c.topic == channel.topic)
        return _Topic(kind, sum(counts.get(number, 0) for number in same), messages)

    return {channel.topic: topic(channel) for channel in summary.channels.values()}


@cache
def _decoder(kind: str, ros1: bool) -> Callable[[bytes, str], Any]:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.LATEST)
    if _LIVOX.fullmatch(kind):
        for name, fields in _LIVOX_TYPES.items():
            own = kind.replace("CustomMsg", name)
            types.register(get_types_from_msg(fields.replace(", ", "\n"), own))
    if kind.lower().endswith("/tfmessage") and kind not in types.types:
        types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", kind))
    return types.deserialize_ros1 if ros1 else types.deserialize_cdr


def _choose(topics: dict[str, _Topic], wanted: str | None, path: Path) -> _Topic:
    clouds = [name for name, t in topics.items() if t.kind == _CLOUD or _LIVOX.fullmatch(t.kind)]
    asked = [name for name in topics if wanted is None or name.strip("/") == wanted.strip("/")]
    if len(usable := [name for name in asked if name in clouds]) == 1:
        return topics[usable[0]]
    if usable:
        raise InputError(f"{path} has several clouds. Choose with topic=: {', '.join(usable)}.")
    if clouds:
        raise InputError(f"{path} has no PointCloud2 on {wanted}. {suggestion(wanted, clouds)}")
    listed = {name: f"{name} ({topic.kind})" for name, topic in topics.items()}
    if raw := [listed[n] for n in topics if any(w in topics[n].kind.lower() for w in _RAW_WORDS)]:
        raise InputError(
            f"{path} has no PointCloud2, only the sensor's raw packets: {', '.join(raw)}. Play it"
            " through the sensor's ROS driver, and record the clouds that the driver publishes."
        )
    raise InputError(f"{path} has no PointCloud2. Its topics: {', '.join(listed.values()) or '-'}.")
