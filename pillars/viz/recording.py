"""Frames in 3D, as a file that the Rerun viewer opens. It needs no display and no network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from pillars.console import say
from pillars.errors import require_extra
from pillars.geometry.ground import rough_ground
from pillars.geometry.poses import rotation_matrices
from pillars.viz.canvas import SHADED_METRES
from pillars.viz.layers import Layer


class Recording:
    """One step of the timeline `frame` per cloud. The file appears with the first."""

    def __init__(self, folder: Path) -> None:
        require_extra("rerun", "rerun=true", "rerun")
        import rerun

        self.path, self.frames = folder / "recording.rrd", 0
        self._rerun: Any = rerun
        self._stream = rerun.RecordingStream("pillars")

    def add(self, name: str, points: np.ndarray, layers: Sequence[Layer]) -> None:
        rerun, stream = self._rerun, self._stream
        if not self.frames:
            self._start()
        stream.set_time("frame", sequence=self.frames)
        self.frames += 1
        stream.log("name", rerun.TextDocument(name.encode(errors="replace").decode()))
        xyz = points[np.isfinite(points[:, :3]).all(1), :3]
        shade = ((xyz[:, 2:] - rough_ground(xyz[:, 2])) / SHADED_METRES).clip(0, 1)
        colours = ([70, 100, 140] + shade * [175, 148, 115]).astype(np.uint8)
        stream.log("scene/points", rerun.Points3D(xyz, colors=colours, radii=0.03))
        # Otherwise a class that this frame lacks would keep an earlier frame's boxes.
        stream.log("scene/boxes", rerun.Clear(recursive=True))
        for layer in filter(lambda layer: len(layer.boxes), layers):
            stream.log(["scene", "boxes", layer.name], self._boxes(layer))
            stream.log(["scene", "boxes", layer.name, "front"], self._fronts(layer))

    def close(self) -> None:
        if self.frames:
            self._stream.flush()
            say(f"Open the recording with: rerun {self.path}")
        self._stream.disconnect()

    def _start(self) -> None:
        views = self._rerun.blueprint
        scene, name = views.Spatial3DView(origin="scene"), views.TextDocumentView(origin="name")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._stream.save(self.path, views.Vertical(scene, name, row_shares=[12, 1]))
        self._stream.log("scene", self._rerun.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)

    def _boxes(self, layer: Layer) -> Any:
        scores, ids = layer.scores, layer.ids
        names = (
            [layer.name] * len(layer.boxes) if ids is None else [f"{layer.name} #{n}" for n in ids]
        )
        return self._rerun.Boxes3D(
            centers=layer.boxes[:, :3],
            sizes=layer.boxes[:, 3:6],
            quaternions=np.roll(layer.quaternions(), -1, 1),  # to x, y, z, w
            colors=ImageColor.getrgb(layer.colour),
            labels=None if scores is None else list(map("{} {:.2f}".format, names, scores)),
        )

    def _fronts(self, layer: Layer) -> Any:
        vectors = layer.boxes[:, 3:4] / 2 * rotation_matrices(layer.quaternions())[:, :, 0]
        colour = ImageColor.getrgb(layer.colour)
        return self._rerun.Arrows3D(origins=layer.boxes[:, :3], vectors=vectors, colors=colour)
