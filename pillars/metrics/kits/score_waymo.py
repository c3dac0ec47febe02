"""Usage: score_waymo.py LABELS_BIN RESULTS_BIN SCORES_JSON

Scores two `Objects` files with waymo-open-dataset's op, preparing the labels as the benchmark does.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from waymo_open_dataset.metrics.python.wod_detection_evaluator import WODDetectionEvaluator
from waymo_open_dataset.protos import metrics_pb2

BOX = ("center_x", "center_y", "center_z", "length", "width", "height", "heading")


def load(labels_path: str, results_path: str) -> tuple[dict[str, Any], dict[str, Any]]:
    labels, results = (
        metrics_pb2.Objects.FromString(Path(path).read_bytes()).objects
        for path in (labels_path, results_path)
    )
    labels = [o for o in labels if o.object.num_lidar_points_in_box > 0]
    frames: dict[tuple[str, int], int] = {}

    def columns(prefix: str, objects: Any) -> dict[str, Any]:
        keys = [(o.context_name, o.frame_timestamp_micros) for o in objects]
        boxes = [[getattr(o.object.box, name) for name in BOX] for o in objects]
        return {
            f"{prefix}_frame_id": np.array(
                [frames.setdefault(k, len(frames)) for k in keys], np.int64
            ),
            f"{prefix}_bbox": np.array(boxes, np.float32).reshape(-1, 7),
            f"{prefix}_type": np.array([o.object.type for o in objects], np.uint8),
        }

    levels = [
        o.object.detection_difficulty_level or (2 if o.object.num_lidar_points_in_box <= 5 else 1)
        for o in labels
    ]
    truth = columns("ground_truth", labels) | {
        "ground_truth_difficulty": np.array(levels, np.uint8)
    }
    found = columns("prediction", results) | {
        "prediction_score": np.array([o.score for o in results], np.float32),
        "prediction_overlap_nlz": np.array([o.overlap_with_nlz for o in results], bool),
    }
    return truth, found


def score(truth: dict[str, Any], found: dict[str, Any]) -> dict[str, float]:
    evaluator = WODDetectionEvaluator()
    evaluator.update_state(truth, found)
    ap, aph, *_ = evaluator.evaluate()
    scores = {}
    for index, breakdown in enumerate(evaluator._breakdown_names):
        match = re.search(r"TYPE_([A-Z]+)(?:_\[(\d+), \+?(\w+)\))?_LEVEL_(\d)", breakdown)
        assert match is not None
        name, near, far, level = match.groups()
        band = f"/{near}-{far}" if near else ""
        scores[f"{name.title()}/L{level}/AP{band}"] = float(ap[index])
        scores[f"{name.title()}/L{level}/APH{band}"] = float(aph[index])
    return scores


if __name__ == "__main__":
    Path(sys.argv[3]).write_text(json.dumps(score(*load(sys.argv[1], sys.argv[2]))))
