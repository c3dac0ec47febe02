import numpy as np

from pillars.geometry import points_in_boxes
from pillars.geometry.kernels import footprint_ious
from pillars.simulation.scene import Drive, Scene
from pillars.simulation.sensor import Sensor


def test_a_wall_hides_the_car_behind_it_and_returns_lie_on_things():
    boxes = np.array(
        [[8, 0, 2, 0.4, 6, 4, 0], [15, 0, 0.8, 4, 2, 1.6, 0], [0, 9, 0.8, 4, 2, 1.6, 1]]
    )
    scene = Scene(np.array(["wall", "car", "car"]), boxes, np.zeros((3, 2)), np.full(3, 0.5))
    pose = np.eye(4)
    pose[2, 3] = 1.7
    sweep = Sensor(np.linspace(-0.4, 0.1, 32), np.linspace(-3, 3, 500), 50).sweep(
        scene, 0, pose, np.random.default_rng(0)
    )
    assert sweep.visibility.tolist() == [1, 0, 1]
    points = sweep.points()[:, :3] + pose[:3, 3]
    raised = points[points[:, 2] > 0.1]
    assert (
        len(raised) > 500
        and points_in_boxes(raised, boxes + np.array([0, 0, 0, 0.1, 0.1, 0.1, 0])).any(0).all()
    )


def test_moving_things_never_meet():
    random = np.random.default_rng(0)
    scene = Scene.random(
        random, {"car": 20, "cyclist": 10}, (-25, -25, 25, 25), Drive.random(random), 2.0
    )
    assert len(scene.boxes) > 20 and scene.velocity.any()
    for time in np.linspace(0, 2, 9):
        assert np.count_nonzero(footprint_ious(scene.boxes_at(time), scene.boxes_at(time))) == len(
            scene.boxes
        )
