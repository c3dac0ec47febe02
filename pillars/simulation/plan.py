from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from pillars.console import track

_SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Plan:
    """How much to simulate."""

    scenes: Mapping[str, int]  # per split
    frames: int  # labelled frames per scene
    radius: float  # metres from the vehicle within which things are placed
    resolution: float  # as a share of the real sensor's columns
    seed: int

    def each_scene(self) -> Iterator[tuple[str, int, np.random.Generator]]:
        """The split, the scene's number in it, and its own source of randomness."""
        scenes = [(split, number) for split in _SPLITS for number in range(self.scenes[split])]
        for split, number in track(scenes, "Simulating", len(scenes)):
            yield split, number, np.random.default_rng([self.seed, _SPLITS.index(split), number])

    @property
    def surroundings(self) -> tuple[float, float, float, float]:
        return -self.radius, -self.radius, self.radius, self.radius

    def columns(self, real: int) -> int:
        return max(round(real * self.resolution), 8)
