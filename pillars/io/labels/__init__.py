"""Label files: tables, KITTI's tracklets, and the JSON of the labelling tools."""

from pathlib import Path

from pillars.io.labels import supervisely
from pillars.io.labels.rows import Labels, read_json_value
from pillars.io.labels.tables import read_table
from pillars.io.labels.tools import read_tool_labels
from pillars.io.labels.tracklets import read_tracklets

__all__ = ["LABEL_SUFFIXES", "Labels", "read_frames", "read_labels", "read_table"]

LABEL_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".xml")


def read_labels(path: Path) -> Labels:
    """One frame's file."""
    if path.suffix.lower() == ".json":
        content = read_json_value(path)
        if isinstance(content, dict) and "figures" in content:
            return supervisely.read_cloud(path, content)
        return read_tool_labels(path, content)
    frames = read_frames(path)
    labels = Labels.join(frames.values())
    if len(named := list(filter(None, frames))) > 1:
        labels.problems.append(
            f"{path} is named after one cloud, and has rows of {len(named)} frames, such as"
            f" {named[0]} and {named[1]}. Give it a name that no cloud has."
        )
    return labels


def read_frames(path: Path) -> dict[str, Labels]:
    """A file of many frames, by their names as it writes them; under "" if it names none."""
    if (suffix := path.suffix.lower()) == ".xml":
        return read_tracklets(path)
    if suffix == ".json":
        return supervisely.read_episode(path) if supervisely.is_episode(path) else {}
    return read_table(path)
