"""Usage: score_nuscenes_tracking.py ROOT VERSION TRACKS_JSON SCORES_JSON

Scores the scenes that the tracks hold, with nuscenes-devkit.
"""

import json
import math
import sys
from pathlib import Path
from unittest import mock

from nuscenes import NuScenes
from nuscenes.eval.common import loaders
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.tracking import loaders as track_loaders
from nuscenes.eval.tracking.data_classes import TrackingBox
from nuscenes.eval.tracking.evaluate import TrackingEval

METRICS = ("amota", "amotp", "mota", "motp", "recall", "ids", "frag", "tp", "fp", "fn")


class SceneEval(TrackingEval):
    """The devkit's evaluation, which by itself takes only whole official splits."""

    def __init__(self, tables: NuScenes, results: str) -> None:
        self.cfg, self.verbose = config_factory("tracking_nips_2019"), False
        self.output_dir = self.render_classes = None
        found, _ = loaders.load_prediction(results, self.cfg.max_boxes_per_sample, TrackingBox)
        truth = loaders.load_gt_of_sample_tokens(tables, found.sample_tokens, TrackingBox)
        self.sample_tokens, scenes = found.sample_tokens, [scene["name"] for scene in tables.scene]
        tracks = []
        for boxes in (found, truth):
            is_truth = boxes is truth
            if boxes.all:  # the devkit's filter fails on no boxes at all
                boxes = loaders.add_center_dist(tables, boxes)
                boxes = loaders.filter_eval_boxes(tables, boxes, self.cfg.class_range)
            with mock.patch.object(track_loaders, "get_scenes_of_split", return_value=scenes):
                tracks.append(track_loaders.create_tracks(boxes, tables, "", is_truth))
        self.tracks_pred, self.tracks_gt = tracks


def score(tables: NuScenes, results: str) -> dict[str, float]:
    evaluation = SceneEval(tables, results)
    summary = evaluation.evaluate()[0].serialize()
    scores = {name.upper(): float(summary[name]) for name in METRICS}
    for name in METRICS:
        classes = summary["label_metrics"][name].items()
        scores |= {f"{label}/{name.upper()}": float(value) for label, value in classes}
    scores["frames"] = len(evaluation.sample_tokens)
    return {key: value for key, value in scores.items() if not math.isnan(value)}


if __name__ == "__main__":
    root, version, results_path, answer = sys.argv[1:]
    Path(answer).write_text(json.dumps(score(NuScenes(version, root, verbose=False), results_path)))
