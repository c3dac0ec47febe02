"""Boxes that are drawn alike, whatever the view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pillars.geometry.poses import yaw_quaternions
from pillars.palette import class_colours
from pillars.structures import OTHER, Detections, Objects
from pillars.viz.canvas import GREY, WHITE

_CONFIDENT = 0.3  # from this score on, a box is fully opaque and has its score written
_MOST_SCORES = 60  # written out; more could not be read


@dataclass(frozen=True, eq=False)
class Layer:
    name: str  # for the legend
    boxes: np.ndarray  # (M, 7)
    colour: str  # one of the canvas's inks
    scores: np.ndarray | None = None  # (M,); the lower, the fainter
    width: float = 1.6  # pixels
    rotations: np.ndarray | None = None  # (M, 4) as in `Detections`
    ids: np.ndarray | None = None  # (M,) of their tracks, which are written in place of scores

    def quaternions(self) -> np.ndarray:
        """(M, 4) w, x, y, z from each box's axes to the cloud's."""
        return yaw_quaternions(self.boxes[:, 6]) if self.rotations is None else self.rotations

    def opacity(self) -> np.ndarray:
        """(M,)"""
        if self.scores is None:
            return np.ones(len(self.boxes))
        return (self.scores / _CONFIDENT).clip(0.45, 1) ** 2

    def captions(self) -> dict[int, str]:
        """By row."""
        if self.scores is None:
            return {}
        rows = np.argsort(-self.scores, kind="stable")[:_MOST_SCORES]
        texts = [f"{score:.2f}" for score in self.scores] if self.ids is None else self.ids
        return {row: str(texts[row]) for row in rows if self.scores[row] >= _CONFIDENT}


def detection_layers(found: Detections, labelled: np.ndarray | None = None) -> list[Layer]:
    """A colour per class, over the (M, 7) `labelled` boxes in white."""
    layers = [] if labelled is None else [Layer("label", labelled, WHITE, width=1.0)]
    colours = class_colours(found.class_names)
    for label in np.unique(found.labels):
        own = found.take(found.labels == label)
        name, colour = found.class_names[label], colours[label]
        layers.append(
            Layer(name, own.boxes, colour, own.scores, rotations=own.rotations, ids=own.ids)
        )
    return layers


def label_layers(objects: Objects, class_names: Sequence[str]) -> list[Layer]:
    """A colour per class, and grey for objects that are not learned."""
    layers = [Layer("other", objects.boxes[objects.labels == OTHER], GREY, width=1.0)]
    for label, (name, colour) in enumerate(
        zip(class_names, class_colours(class_names), strict=True)
    ):
        layers.append(Layer(name, objects.boxes[objects.labels == label], colour))
    return layers
