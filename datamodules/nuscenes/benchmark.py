"""nuScenes results: one JSON file, in the global frame. Zipped, it is the submission."""

from collections.abc import Mapping
from itertools import groupby, starmap
from pathlib import Path
from typing import Any

import numpy as np

from pillars.errors import InputError
from pillars.geometry.poses import make_poses, transform_boxes, turn_vectors
from pillars.io import nuscenes
from pillars.io.files import write_zip
from pillars.io.nuscenes import NuScenesBoxes
from pillars.io.results import Benchmark
from pillars.metrics.nuscenes import NuScenesTruth
from pillars.structures import OTHER, Detections, label_names
from pillars.tracking import Tracker, track_offline

from ..painting import painted_classes

_FILE_NAME = "results.json"
_MOST_PAST_SWEEPS = 10  # by the benchmark's rules


class NuScenesBenchmark(Benchmark):
    def __init__(self, reader: Any) -> None:
        super().__init__(reader)
        if (
            not reader.labelled
            and (sweeps := reader.split.task.points.sweeps) > _MOST_PAST_SWEEPS + 1
        ):
            raise InputError(
                f"A nuScenes submission may use {_MOST_PAST_SWEEPS} past sweeps, and this would use"
                f" {sweeps - 1}. Give dataset.sweeps={_MOST_PAST_SWEEPS + 1} or fewer."
            )
        self._labels = label_names(reader.category_classes, nuscenes.CLASSES)
        self._is_rack = reader.index["categories"] == nuscenes.BICYCLE_RACK

    def truth(self, index: int) -> NuScenesTruth:
        rows = self.reader.annotations(index)
        racks = rows[self._is_rack[rows["category"]]]
        rack_from_world = np.linalg.inv(make_poses(racks["rotation"], racks["translation"]))
        seen = (rows["lidar_points"] != 0) | (rows["radar_points"] > 0)
        rows = rows[seen & (self._labels[rows["category"]] != OTHER)]
        objects = NuScenesBoxes(
            nuscenes.global_boxes(rows["translation"], rows["size"], rows["rotation"]),
            self._labels[rows["category"]],
            rows["velocity"][:, :2].copy(),
            rows["attribute"].astype(np.int64),
            np.zeros(len(rows)),
        )
        to_unit_cubes = rack_from_world[:, :3] / racks["size"][:, [1, 0, 2], None]
        return NuScenesTruth(objects, self.reader.keyframe(index)["ego"].copy(), to_unit_cubes)

    def result(self, index: int, found: Detections) -> NuScenesBoxes:
        found = found.for_classes(nuscenes.CLASSES).take(slice(nuscenes.MAX_BOXES))
        pose = self.reader.keyframe(index)["pose"]
        own_velocity = np.zeros((len(found), 2)) if found.velocity is None else found.velocity
        velocity = turn_vectors(own_velocity, pose)
        attributes = nuscenes.likely_attributes(found.labels, velocity)
        boxes = transform_boxes(found.boxes, pose)
        return NuScenesBoxes(boxes, found.labels, velocity, attributes, found.scores.astype(float))

    def detections(self, index: int, result: NuScenesBoxes) -> Detections:
        boxes = transform_boxes(result.boxes, np.linalg.inv(self.reader.keyframe(index)["pose"]))
        return Detections(boxes, result.scores, result.labels, nuscenes.CLASSES)

    def write(self, results: Mapping[int, NuScenesBoxes], folder: Path) -> Path:
        by_token = {self.reader.ids[index]: found for index, found in results.items()}
        painted = painted_classes(self.reader.split.task.points.fields)
        nuscenes.write_results(folder / _FILE_NAME, by_token, use_camera=bool(painted))
        if not self.reader.labelled:
            write_zip(folder / "submission.zip", {_FILE_NAME: (folder / _FILE_NAME).read_bytes()})
        return folder / _FILE_NAME

    def write_tracks(
        self, results: Mapping[int, NuScenesBoxes], folder: Path, offline: bool, threshold: float
    ) -> Path:
        """Track each scene's detections, and write them as the tracking benchmark takes them."""
        tracks, reader = dict[str, tuple[int, Detections]](), self.reader
        for scene, indices in groupby(range(len(reader)), lambda n: reader.samples["scene"][n]):
            frames = {
                reader.ids[n]: (_to_track(results[n]), None, reader.keyframe(n)["timestamp"] / 1e6)
                for n in indices
            }
            if offline:
                tracked = track_offline(frames.values(), threshold)
            else:
                tracked = list(starmap(Tracker(threshold), frames.values()))
            tracks |= {token: (scene, own) for token, own in zip(frames, tracked, strict=True)}
        nuscenes.write_tracks(path := folder / "tracking.json", tracks)
        if not reader.labelled:
            write_zip(folder / "submission.zip", {path.name: path.read_bytes()})
        return path

    def read(self, path: Path) -> dict[int, NuScenesBoxes]:
        path = path / _FILE_NAME if path.is_dir() else path
        return self._by_index(nuscenes.read_results(path), path)

    def kit_arguments(
        self, results: Mapping[int, NuScenesBoxes], scratch: Path
    ) -> list[str | Path]:
        return [self.reader.root, self.reader.version, self.write(results, scratch)]


def _to_track(result: NuScenesBoxes) -> Detections:
    """A model that predicts no velocity writes zeros."""
    velocity = result.velocity if result.velocity.any() else None
    found = Detections(result.boxes, result.scores, result.labels, nuscenes.CLASSES, velocity)
    return found.for_classes(nuscenes.TRACKED_CLASSES)
