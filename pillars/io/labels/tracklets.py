"""The tracklets of KITTI's raw drives, and CVAT's export in the same XML.

KITTI stores a box's height, width and length, and the middle of its bottom. CVAT stores the centre,
and puts its sizes along x, y and z under the same three tags; once with the first two swapped.
"""

from pathlib import Path
from typing import Any

from defusedxml import DefusedXmlException, ElementTree

from pillars.errors import InputError, reported_as
from pillars.io.files import read_text
from pillars.io.labels.angles import yaw_and_up
from pillars.io.labels.rows import Dialect, Labels

FRAME_LIST = "frame_list.txt"
"""CVAT's, beside the XML: a frame's number and its name on each line."""

_OF_KITTI, _OF_CVAT = [("hwl", "bottom")], [(), ("wlh",)]
KITTI = Dialect("KITTI's tracklets", (*_OF_KITTI, *_OF_CVAT))
CVAT = Dialect("CVAT's tracklets", (*_OF_CVAT, *_OF_KITTI), any_heading=True)

_GAPS = ("2", "99")  # the truncations with which CVAT fills the frames that a track skips


def read_tracklets(path: Path) -> dict[str, Labels]:
    """By frame name; none if it is another kind of XML. Sizes are in the order h, w, l."""
    faults = ElementTree.ParseError, DefusedXmlException, LookupError, ValueError
    with reported_as(f"{path} is not whole XML without entities", *faults):
        tracklets = ElementTree.fromstring(path.read_bytes().strip()).find("tracklets")
    if tracklets is None:
        return {}
    listed = _frame_list(path.with_name(FRAME_LIST))
    dialect = CVAT if listed else KITTI
    # A frame that no tracklet passes through has no objects.
    scans = (file.stem for file in sorted(path.parent.glob("velodyne_points/data/*")))
    names = listed or {int(stem): stem for stem in scans if stem.isdecimal()}
    frames = {name: Labels(dialect=dialect) for name in names.values()}
    for number, tracklet in enumerate(tracklets.findall("item"), 1):
        source = f"{path}, tracklet {number}"
        with reported_as(f"{source} has no usable first_frame", KeyError, ValueError):
            first = int(_text(tracklet, "first_frame"))
        for index, pose in enumerate(tracklet.findall("poses/item"), first):
            if listed and pose.findtext("truncation", "").strip() in _GAPS:
                continue
            labels = frames.setdefault(names.get(index, f"{index:010}"), Labels(dialect=dialect))
            with labels.trying(place := f"{source}, frame {index}"):
                sizes = [float(_text(tracklet, tag)) for tag in "hwl"]
                position, angles = ([float(_text(pose, k + axis)) for axis in "xyz"] for k in "tr")
                yaw, up = yaw_and_up(angles, "xyz")
                labels.add(
                    _text(tracklet, "objectType"), [*position, *sizes, yaw], place, number, up
                )
    return frames


def _text(element: Any, tag: str) -> str:
    if (text := element.findtext(tag)) is None:
        raise KeyError(tag)
    return str(text)


def _frame_list(path: Path) -> dict[int, str]:
    names = {}
    for number, line in enumerate(read_text(path).splitlines() if path.is_file() else (), 1):
        match line.split(maxsplit=1):
            case [index, name] if index.isdecimal():
                names[int(index)] = name.strip()
            case [word, *_] if not word.startswith("#"):
                raise InputError(f"{path}, line {number}: it must be a frame's number and name.")
    return names
