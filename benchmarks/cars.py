"""Car AP on any sensor's labelled frames."""

import numpy as np

from benchmarks.peers import DATA
from pillars import load_settings
from pillars.geometry import points_in_boxes
from pillars.geometry.kernels import footprint_ious
from pillars.metrics.matching import average_precision

SCENES = ("scene-0523", "scene-0916")


def cars_of(found):
    return found.take(np.array(found.names, str) == "Car")


def counted(points, labels):
    """Which of the (M, 7) cars are within 50 m, and hold 5 points or more."""
    return (np.hypot(*labels[:, :2].T) < 50) & (points_in_boxes(points, labels).sum(1) >= 5)


def car_ap(detections, truths, least_iou=0.5):
    """Bird's-eye. A truth is a frame's (M, 7) boxes and which of them count."""
    hits, scores = [], []
    for found, (labels, counts) in zip(detections, truths, strict=True):
        cars, free = cars_of(found), np.ones(len(labels), bool)
        for box, score, ious in zip(
            cars.boxes, cars.scores, footprint_ious(cars.boxes, labels), strict=True
        ):
            if hit := (ious * free).max(initial=0) >= least_iou:
                free[best := (ious * free).argmax()] = False
            if counts[best] if hit else np.hypot(*box[:2]) < 50:
                hits.append(hit)
                scores.append(score)
    total = sum(counts.sum() for _, counts in truths)
    return average_precision(np.array(hits)[np.argsort(scores)[::-1]], total)


def nuscenes_cars(scenes=SCENES):
    """-> the keyframes' reader, their clouds and their truths."""
    overrides = "dataset=nuscenes", f"dataset.root={DATA}/nuscenes", "dataset.sweeps=1"
    settings = load_settings(*overrides)
    reader = settings.reader(settings.task(), list(scenes))
    reader.prepare_points()
    clouds = [reader.points(number) for number in range(len(reader))]
    labels = [own.boxes[own.labels == 0] for own in map(reader.objects, range(len(reader)))]
    return reader, clouds, [(own, counted(c, own)) for c, own in zip(clouds, labels, strict=True)]
