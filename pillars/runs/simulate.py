"""Writing simulated datasets."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from pillars.console import say
from pillars.errors import require_choice
from pillars.io.files import SIMULATED_MARK, write_text
from pillars.runs.folders import new_folder
from pillars.simulation.folder import write_folder
from pillars.simulation.kitti import write_kitti
from pillars.simulation.nuscenes import write_nuscenes
from pillars.simulation.plan import Plan
from pillars.simulation.waymo_files import write_waymo

Scenes = Annotated[int, Meta(ge=0, le=10_000)]

_RESOLUTIONS = {"kitti": 0.5, "nuscenes": 0.5, "waymo": 0.2, "folder": 0.5}
_WRITERS = {"kitti": write_kitti, "nuscenes": write_nuscenes, "folder": write_folder}


@dataclass
class SimulateSettings:
    """conf/simulate.yaml explains each."""

    format: str
    output: str | None
    train: Scenes
    val: Scenes
    test: Scenes
    frames: Annotated[int, Meta(ge=1, le=1000)]
    radius: Annotated[float, Meta(ge=10, le=100)]
    resolution: Annotated[float, Meta(gt=0, le=4)] | None
    version: Literal[1, 2]
    seed: Annotated[int, Meta(ge=0)]


def simulate(settings: SimulateSettings) -> None:
    """Write a simulated dataset."""
    require_choice("format", settings.format, _RESOLUTIONS)
    scenes = {"train": settings.train, "val": settings.val, "test": settings.test}
    resolution = settings.resolution or _RESOLUTIONS[settings.format]
    plan = Plan(scenes, settings.frames, settings.radius, resolution, settings.seed)
    with new_folder(settings.output, "simulate") as root:
        write_text(
            root / SIMULATED_MARK, "Simulated by `pillars simulate`. This is not real data.\n"
        )
        if settings.format == "waymo":
            write_waymo(root, plan, settings.version)
        else:
            _WRITERS[settings.format](root, plan)
    say(f"Wrote simulated data. Use it with dataset={settings.format} dataset.root={root}")
