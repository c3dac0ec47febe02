from pathlib import Path

import pytest

from pillars import InputError, load_settings


def local(file, text):
    (path := Path("mine", file)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    "recipe", ["dataset=nuscenes", "dataset=waymo", "experiment=nuscenes_small", "dataset=kitti"]
)
@pytest.mark.parametrize(
    ("stage", "base"),
    [("head", "anchor"), ("head", "center"), ("backbone", "pyramid"), ("encoder", "pillars")],
)
def test_a_stage_that_builds_on_another_keeps_its_recipe(recipe, stage, base):
    local(f"{stage}/middle.yaml", f"defaults: [{base}, _self_]")
    local(f"{stage}/own.yaml", "defaults: [middle, _self_]")
    own, usual = (
        load_settings(recipe, f"{stage}={name}", config_dir="mine") for name in ("own", base)
    )
    assert own == usual


def test_its_own_keys_win_over_the_recipe_and_the_command_line_over_both():
    local("head/own.yaml", "defaults: [anchor, _self_]\nchannels: 7\nnms: {iou: 0.4, max_boxes: 9}")
    head = load_settings("dataset=nuscenes", "head=own", "head.nms.iou=0.5", config_dir="mine").head
    assert (head["channels"], head["heading"]) == (7, "vector")
    assert [head["nms"][key] for key in ("iou", "max_boxes", "candidates")] == [0.5, 9, 1000]


def test_a_choice_replaces_that_of_an_experiment():
    with pytest.warns(UserWarning, match="experiment=kitti_quick: augmentation.rotate"):
        assert not load_settings("experiment=kitti_quick", "augmentation=none").augmentation
    dropped = "head.smooth_l1_beta, head.iou_weight, head.scores_overlap"
    with pytest.warns(UserWarning, match=dropped):
        network = load_settings("experiment=kitti_quick", "head=center").build_network()
    assert type(network.head).__name__ == "CenterHead" and network.encoder.outputs[0].channels == 32
    assert load_settings("experiment=nuscenes_small", "head=center").head["weights"]["box"] == 0.5


@pytest.mark.filterwarnings("ignore:.*does not use these settings")
@pytest.mark.parametrize(
    "choice",
    ["encoder=second", "encoder=pillarnet", "encoder=mv3d", "head=pillar", "optimizer=adamw"],
)
def test_the_quick_recipe_takes_any_choice(choice):
    settings = load_settings("experiment=kitti_quick", choice)
    optimizer, _ = settings.schedule()(settings.build_network().parameters(), 10)
    assert optimizer.defaults["lr"] == 0.008


@pytest.mark.filterwarnings("ignore:.*does not use these settings")
@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (
            ["experiment=kitti_quick", "head=center", "head.scores_overlap=true"],
            "no setting head.scores_overlap",
        ),
        (["head=center", "head.focal_alpha=1"], "no setting head.focal_alpha with head=center"),
        (
            ["experiment=autoware", "encoder=second"],
            "encoder=second does not fit .* experiment=autoware",
        ),
        (["dataset.facts.Cra.paste=3"], "no class Cra. Did you mean Car"),
    ],
)
def test_a_setting_that_does_not_fit_names_what_was_typed(typed, message):
    with pytest.raises(InputError, match=message):
        load_settings(*typed).build_network()
