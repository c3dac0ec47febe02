"""Usage: score_nuscenes.py ROOT VERSION RESULTS_JSON SCORES_JSON

Scores the samples that the results hold, with nuscenes-devkit.
"""

import json
import math
import sys
from pathlib import Path

from nuscenes import NuScenes
from nuscenes.eval.common import loaders
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.detection.data_classes import DetectionBox
from nuscenes.eval.detection.evaluate import DetectionEval

ERRORS = {"trans": "ATE", "scale": "ASE", "orient": "AOE", "vel": "AVE", "attr": "AAE"}


class SampleEval(DetectionEval):
    """The devkit's evaluation, which by itself takes only whole official splits."""

    def __init__(self, tables: NuScenes, results: str) -> None:
        self.cfg, self.verbose = config_factory("detection_cvpr_2019"), False
        found, _ = loaders.load_prediction(results, self.cfg.max_boxes_per_sample, DetectionBox)
        truth = loaders.load_gt_of_sample_tokens(tables, found.sample_tokens, DetectionBox)
        self.pred_boxes, self.gt_boxes = (
            loaders.filter_eval_boxes(
                tables, loaders.add_center_dist(tables, b), self.cfg.class_range
            )
            if b.all  # the devkit's filter fails on no boxes at all
            else b
            for b in (found, truth)
        )


def score(tables: NuScenes, results: str) -> dict[str, float]:
    evaluation = SampleEval(tables, results)
    summary = evaluation.evaluate()[0].serialize()
    scores = {"NDS": summary["nd_score"], "mAP": summary["mean_ap"]}
    scores |= {f"m{ours}": summary["tp_errors"][f"{theirs}_err"] for theirs, ours in ERRORS.items()}
    for name, errors in summary["label_tp_errors"].items():
        scores[f"{name}/AP"] = summary["mean_dist_aps"][name]
        scores |= {f"{name}/{ours}": errors[f"{theirs}_err"] for theirs, ours in ERRORS.items()}
        scores |= {
            f"{name}/AP/{distance}": ap for distance, ap in summary["label_aps"][name].items()
        }
    scores["frames"] = len(evaluation.pred_boxes.sample_tokens)
    return {key: value for key, value in scores.items() if not math.isnan(value)}


if __name__ == "__main__":
    root, version, results_path, answer = sys.argv[1:]
    Path(answer).write_text(json.dumps(score(NuScenes(version, root, verbose=False), results_path)))
