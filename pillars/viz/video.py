"""A recording from above, with its tracks' ids and trails, as an MP4 file."""

from collections import deque
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from pillars.geometry.poses import transform, transform_boxes
from pillars.grid import Grid
from pillars.palette import class_colours
from pillars.structures import Detections
from pillars.viz.layers import detection_layers
from pillars.viz.views import birds_eye

_TRAIL_SECONDS = 3.0
_LONGEST_PAUSE = 1.0  # seconds; a longer gap in the recording is cut short
_TICK = Fraction(1, 1000)


class Video:
    """It plays at the recording's own pace. `area` is in the frame of the view."""

    def __init__(self, path: Path, area: Grid) -> None:
        self.path, self.area = path, area
        self._file: Any = None
        self._past: deque[tuple[float, dict[int, np.ndarray]]] = deque()  # places in the world
        self._ticks = 0

    def add(
        self,
        name: str,
        time: float,
        xyz: np.ndarray,
        found: Detections,
        pose: np.ndarray,
        view: np.ndarray,
    ) -> None:
        """(N, 3) points and their tracks, in metres. `pose` is world_from_sensor, and `view` is
        view_from_sensor."""
        assert found.ids is not None
        pause = min(time - self._past[-1][0], _LONGEST_PAUSE) if self._past else 0
        self._ticks += max(round(pause / _TICK), 1)
        places = transform(found.boxes[:, :3], pose)
        self._past.append((time, dict(zip(found.ids.tolist(), places, strict=True))))
        while time - self._past[0][0] > _TRAIL_SECONDS:
            self._past.popleft()
        view_from_world, colours = view @ np.linalg.inv(pose), class_colours(found.class_names)
        paths = ([past[id] for _, past in self._past if id in past] for id in found.ids.tolist())
        trails = [
            (transform(np.array(path), view_from_world), colours[label])
            for path, label in zip(paths, found.labels, strict=True)
        ]
        layers = detection_layers(
            replace(found, boxes=transform_boxes(found.boxes, view), rotations=None)
        )
        self._encode(birds_eye(transform(xyz, view), layers, self.area, name, trails))

    def close(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            with file:
                file.mux(self._stream.encode())

    def _encode(self, image: Any) -> None:
        import av

        width, height = (side // 2 * 2 for side in image.size)  # as H.264 needs
        if self._file is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = av.open(str(self.path), "w")
            options = {"preset": "ultrafast", "crf": "27"}
            self._stream = stream = self._file.add_stream("libx264", 10, options)
            codec = stream.codec_context
            codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
            stream.time_base = codec.time_base = _TICK
        frame = av.VideoFrame.from_ndarray(
            np.asarray(image.convert("RGB"))[:height, :width], "rgb24"
        )
        frame.pts, frame.time_base = self._ticks - 1, _TICK
        self._file.mux(self._stream.encode(frame))
