"""Tracks as a table, with a row for each object in each frame, in the world's frame."""

import csv
import io
from pathlib import Path

import numpy as np

from pillars.geometry import wrap_angle
from pillars.io.files import as_text
from pillars.structures import Detections

FILE_NAME = "tracks.csv"

_HEADER = "recording,frame,time,id,class,x,y,z,length,width,height,yaw,vx,vy,speed,score"


def append_tracks(path: Path, recording: str, frame: str, time: float, found: Detections) -> None:
    assert found.ids is not None and found.velocity is not None
    motion = wrap_angle(found.boxes[:, 6]), found.velocity, np.hypot(*found.velocity.T)
    values = np.column_stack([found.boxes[:, :6], *motion, found.scores]).round(3) + 0.0
    writer = csv.writer(text := io.StringIO())
    if not path.exists():
        writer.writerow(_HEADER.split(","))
    start = as_text(recording), as_text(frame), f"{time:.6f}"
    rows = zip(found.ids.tolist(), found.names, values.tolist(), strict=True)
    writer.writerows([*start, id, as_text(name), *numbers] for id, name, numbers in rows)
    with path.open("ab") as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))
