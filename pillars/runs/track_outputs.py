"""What `track` writes beside the outputs that it shares with `predict`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pillars.console import say
from pillars.grid import Grid
from pillars.io import trajectories
from pillars.io.files import short_name
from pillars.io.pose_files import pose_row
from pillars.runs.driving import Moment
from pillars.runs.outputs import Outputs
from pillars.sensor.coverage import searched_area
from pillars.sensor.fit import AS_IT_IS
from pillars.structures import Detections
from pillars.tracking.world import World
from pillars.viz.video import Video

_MARGIN = 8.0  # metres around saved boxes


class TrackOutputs:
    """For one recording. Its ids are raised by `first_id`, so that a run uses each once. Without
    clouds, a video shows `area`. All tracks are in metres."""

    def __init__(
        self, outputs: Outputs, recording: str, first_id: int, video: bool, area: Grid | None
    ) -> None:
        self.outputs, self.recording, self.folder = outputs, recording, outputs.path.parent
        self.first_id = self.last_id = first_id
        self._world, self._films, self._area = World(), video, area
        self._video: Video | None = None

    def add_tracks(self, moment: Moment, found: Detections, units: np.ndarray) -> Detections:
        """`units` are the (3,) metres in those of its file -> the tracks, with their final ids."""
        assert found.ids is not None
        found = replace(found, ids=(ids := found.ids + self.first_id))
        self.last_id = max(self.last_id, int(ids.max(initial=0)))
        self.outputs.add_boxes(moment.name, found, units)
        seen = self._world.view(found, moment.pose).to_world(found)
        table = self.folder / trajectories.FILE_NAME
        trajectories.append_tracks(table, self.recording, moment.name, moment.time, seen)
        with (self.folder / "poses.txt").open("a") as file:
            file.write(pose_row(moment.pose))
        return found

    def add_views(self, moment: Moment, found: Detections) -> None:
        """Its pre-labels, its pictures and its frame of the video."""
        xyz, view, area = np.zeros((0, 3)), np.eye(4), self._area
        if (item := moment.item) is not None:
            unit, task = item.fit.units or 1, self.outputs.gallery.task
            self.outputs.add_cloud(moment.name, found.scaled(np.full(3, 1 / unit)), item)
            xyz, view = item.cloud.points[:, :3] * unit, item.fit.model_from_cloud()
            area = searched_area(task, [replace(AS_IT_IS, turns=item.fit.turns)], xyz)
        if self._films and area is not None:
            name = short_name(f"tracks {self.recording}".strip().replace("/", " ")).replace(
                " ", "_"
            )
            self._video = self._video or Video(self.folder / f"{name}.mp4", area)
            self.outputs.draw(
                moment.name, self._video.add, moment.time, xyz, found, moment.pose, view
            )

    def close(self) -> None:
        if self._video is not None:
            self.outputs.draw("the video's end", lambda _, video: video.close(), self._video)
            say(f"Video: {self._video.path}")


def area_around(frames: Sequence[Detections], units: float) -> Grid:
    """A square that holds nearly all the boxes."""
    xy = np.concatenate([np.zeros((0, 2)), *(found.boxes[:, :2] for found in frames)]) * units
    low, high = np.percentile(xy, [0.5, 99.5], 0) if len(xy) else np.zeros((2, 2))
    middle, half = (low + high) / 2, float((high - low).max()) / 2 + _MARGIN
    return Grid([*(middle - half), -1, *(middle + half), 1], half / 100)
