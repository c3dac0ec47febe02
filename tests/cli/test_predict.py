import json
from pathlib import Path

from matplotlib.image import imread

from pillars import Detector
from tests.helpers import assert_same_boxes, cloud


def test_a_folder_of_clouds_one_empty_and_one_truncated(refused, tiny_run):
    checkpoint = tiny_run / "checkpoints/best.ckpt"
    detector = Detector.load(checkpoint)
    points = cloud(2000, grid=detector.task.grid)
    Path("clouds").mkdir()
    for name, content in {"a $x^$": points.tobytes(), "cut": b"123", "empty": b""}.items():
        Path(f"clouds/{name}.bin").write_bytes(content)
    assert "cut.bin has 3 bytes" in refused(
        "predict", f"checkpoint={checkpoint}", "input=clouds", "output=out"
    )
    found = json.loads(Path("out/boxes.json").read_text())
    assert list(found) == ["a $x^$", "empty"]
    assert_same_boxes([row["box"] for row in found["a $x^$"]], detector(points).boxes, 1e-5)
    assert imread("out/a $x^$.png").std() > 0.05


def test_the_score_threshold_can_be_raised(run, refused, tiny_run):
    cloud(2000).tofile("scan.bin")
    assert "needs checkpoint=" in refused("predict", "input=scan.bin")
    run(
        "predict",
        f"checkpoint={tiny_run / 'checkpoints/best.ckpt'}",
        "input=scan.bin",
        "score_threshold=1",
        "output=out",
    )
    assert json.loads(Path("out/boxes.json").read_text()) == {"scan": []}
