"""A sensor's poses from a bag's tf and odometry."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pillars.geometry.paths import TimedPoses
from pillars.io import bags

_TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_ODOMETRY = "nav_msgs/msg/Odometry"


@dataclass
class _Link:
    """parent_from_child. A row is time, a quaternion and a translation."""

    parent: str
    child: str
    is_static: bool
    rows: list[tuple[float, ...]] = field(default_factory=list)

    def add(self, stamp: Any, turn: Any, shift: Any) -> None:
        row = bags.seconds(stamp), turn.w, turn.x, turn.y, turn.z, shift.x, shift.y, shift.z
        if np.isfinite(row).all() and any(row[1:5]):
            self.rows.append(row)

    @property
    def moves(self) -> bool:
        """ROS 1 repeats the transforms that never change."""
        return not self.is_static and any(row[1:] != self.rows[0][1:] for row in self.rows)

    def at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.array(sorted(self.rows) if self.moves else self.rows[-1:])
        poses, known = TimedPoses(rows[:, 0], rows[:, 1:5], rows[:, 5:]).at(times)
        return poses, known | (not self.moves)


def read_bag_poses(
    path: Path, sensor: str, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray, str] | None:
    """The frame `sensor` at (F,) times -> (F, 4, 4) poses, (F,) which of them are known, and the
    name of their world. None if nothing that moves is linked to the sensor."""
    routes = dict(_routes(sensor.strip("/"), _links(path)))
    worlds = [name for name, route in routes.items() if route and _leads_to_a_world(route)]
    if not worlds:
        return None
    # The nearest is odometry's frame, which unlike a map's never jumps.
    world = next((name for name in worlds if "odom" in name.lower()), worlds[-1])
    poses, known = np.eye(4), np.ones(len(times), bool)
    for link, upwards in routes[world]:
        step, own = link.at(times)
        poses, known = (step if upwards else np.linalg.inv(step)) @ poses, known & own
    return poses, known, world


def _leads_to_a_world(route: list[tuple[_Link, bool]]) -> bool:
    """A wheel or a joint moves too, but is reached as a child."""
    moving = [upwards for link, upwards in route if link.moves]
    return bool(moving) and all(moving) and route[-1][1]


def _links(path: Path) -> list[_Link]:
    """Those of tf come first, so that odometry counts only where tf does not reach."""
    links: dict[tuple[str, str, str], _Link] = {}

    def link(source: str, message: Any, is_static: bool = False) -> _Link:
        frames = message.header.frame_id.strip("/"), message.child_frame_id.strip("/")
        return links.setdefault((source, *frames), _Link(*frames, is_static))

    for topic, message in bags.read_kinds(path, _TF):
        for each in message.transforms:
            own = link("tf", each, topic.endswith("_static"))
            own.add(each.header.stamp, each.transform.rotation, each.transform.translation)
    for topic, message in bags.read_kinds(path, [_ODOMETRY]):
        pose = message.pose.pose
        link(topic, message).add(message.header.stamp, pose.orientation, pose.position)
    return [each for each in links.values() if each.rows]


def _routes(start: str, links: list[_Link]) -> Iterator[tuple[str, list[tuple[_Link, bool]]]]:
    """Each frame that can be reached, the nearest first, with its links and whether each is taken
    from child to parent."""
    waiting: deque[tuple[str, list[tuple[_Link, bool]]]] = deque([(start, [])])
    seen = {start}
    while waiting:
        yield (entry := waiting.popleft())
        frame, route = entry
        for link in links:
            upwards = link.child == frame
            other = link.parent if upwards else link.child
            if (upwards or link.parent == frame) and other not in seen:
                seen.add(other)
                waiting.append((other, [*route, (link, upwards)]))
