"""What a folder's scores cover."""

from pathlib import Path

import numpy as np
import pytest

from pillars import Detections, read_scores
from pillars.io.boxes_json import write_boxes
from tests.helpers import reader_of
from tests.scenes import CARS, put, rows, street

FAR = CARS + np.array([60, 0, 0, 0, 0, 0, 0])
SCORE = ["evaluate", "dataset=folder", "dataset.root=set", "results=boxes.json", "report=false"]


def write_set(val_rows, val_cars=CARS, rows_of=rows):
    put({f"set/points/{n}.pcd": street(n) for n in range(3)} | {"set/val.txt": "3"})
    put({f"set/labels/{n}.csv": rows_of() for n in range(3)})
    put({"set/points/3.pcd": street(3, val_cars), "set/labels/3.csv": val_rows})


def write_results(boxes, labels=0, name="3"):
    labels = np.broadcast_to(labels, len(boxes))
    found = Detections(boxes, np.linspace(0.9, 0.5, len(boxes)), labels, ("Car", "Van"))
    write_boxes(Path("boxes.json"), {name: found})


def test_labels_in_degrees_are_refused_as_in_training(refused):
    in_degrees = rows(cars=CARS * [1, 1, 1, 1, 1, 1, 180 / np.pi])
    write_set(in_degrees, rows_of=lambda: in_degrees)
    write_results(CARS)
    assert "dataset.convention=[degrees]" in refused(*SCORE)


def test_val_labels_beyond_those_of_train_keep_their_points_and_count(run):
    both = np.concatenate([CARS, FAR])
    write_set(rows(cars=both), both)
    reader = reader_of("folder", "set", "val")
    assert len(reader.points(0)) == len(street(3, both)) and (reader.objects(0).labels == 0).all()
    assert reader.split.task.grid.range[3] > FAR[:, 0].max()
    write_results(CARS)
    run(*SCORE, "output=out")
    assert read_scores("out")["Car/AP"] == pytest.approx(0.5)


def test_the_scored_region_is_stated_and_labels_outside_it_do_not_count(run):
    both = np.concatenate([CARS, FAR])
    write_set(rows(cars=both), both)
    write_results(np.concatenate([FAR[:2], CARS]))
    printed = run(*SCORE, "dataset.region=[[0,-9],[40,-9],[40,9],[0,9]]", "output=out")
    assert "x from 0 to 40 m and y from -9 to 9 m. 4 labels" in printed
    assert (read_scores("out")["Car/AP"], read_scores("out")["region"]) == (1, True)
    assert "dataset.region" not in run(*SCORE, "dataset.region=[]").partition("Bird")[2]


def test_a_class_that_only_val_has_is_scored(run):
    write_set(rows(cars=CARS[:2]) + rows("Van", CARS[2:]))
    write_results(CARS[:3], [0, 0, 1], name="set/points/3.pcd")
    run(*SCORE, "output=out")
    assert (read_scores("out")["Van/AP"], read_scores("out")["mAP"]) == pytest.approx((0.5, 0.75))


@pytest.mark.parametrize("source", ["set", "set/day/lidar", "."])
def test_predicts_names_are_those_that_evaluate_expects(run, tiny_run, source):
    for number in range(2):
        cloud = np.insert(street(number), 4, 0, 1)
        put({f"set/day/lidar/{number}.pcd.bin": cloud, f"set/day/label/{number}.csv": rows()})
    checkpoint = f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}"
    run("predict", checkpoint, f"input={source}", "pictures=false", "output=found")
    run(*SCORE, "results=found", "split=all", "output=out")
    assert read_scores("out")["frames"] == 2
