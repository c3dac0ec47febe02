"""What the docs tell users to type."""

import re
from functools import cache
from pathlib import Path

import pytest
import yaml

import pillars
import pillars.heads
import pillars.layers
import pillars.sparse
from benchmarks.peers import REPOSITORY
from pillars import load_settings
from pillars.config.compose import Request
from pillars.config.nested import dotted_keys
from pillars.io.curves import read_curves
from pillars.plugins import installed_sources
from tests.helpers import FEW_SCENES, QUIET

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def page(name):
    return (REPOSITORY / "docs" / name).read_text()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_link_leads_to_a_file_and_a_heading(path):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / file if file else path
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_each_published_recipe_has_its_stated_batch():
    rows = re.findall(r"\| `pillars train (.*?)` \|.*?\| (\d+) \|", page("recipes.md"))
    assert len(rows) == page("recipes.md").count("| `pillars train") > 0
    for command, batch in rows:
        assert load_settings(*command.split(), "dataset.root=PATH").batch_size == int(batch), (
            command
        )


def test_the_example_component_trains_and_loads(run):
    text = page("plugins.md")
    for name, content in re.findall(r"(?s)`(mine/\S+)`:\n\n```\w+\n(.*?)```", text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    train, evaluate = re.findall(r"(?m)^pillars (.*)", text)
    run(*train.split(), *FEW_SCENES, *QUIET)
    assert "mAP" in run(*evaluate.split(), *FEW_SCENES, *QUIET)


def test_the_tutorial_runs(capsys):
    text = page("tutorial.md")
    for name, content in re.findall(r"(?s)`(mine/\S+)`:\n\n```\w+\n(.*?)```", text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    script = "\n".join(re.findall(r"(?s)(?<!`:\n\n)```python\n(.*?)```", text))
    brief = [*FEW_SCENES, *QUIET, "trainer.max_epochs=1"]
    names = {}
    exec(script.replace("common = []", f"common = {brief}"), names)
    assert [run.scores["frames"] for run in names["runs"].values()] == [5] * 4
    assert len({run.best_checkpoint.read_bytes() for run in names["runs"].values()}) == 4
    assert type(names["detector"].network.head).__name__ == "AttentiveHead"


def test_the_reference_has_every_public_name_and_each_has_a_docstring():
    text = page("api.md")
    for module in (pillars, pillars.heads, pillars.layers, pillars.sparse):
        for name in module.__all__:
            assert re.search(rf"`{name}\b", text), name
            assert getattr(module, name).__doc__, name


SECTIONS = {
    ("commands.md", "train"): ["train"],
    ("commands.md", "evaluate"): ["evaluate"],
    ("commands.md", "predict"): ["predict"],
    ("tracking.md", "pillars track"): ["track"],
    ("exporting.md", "Exporting"): ["export"],
    ("inspecting.md", "pillars inspect"): ["inspect"],
    ("datasets.md", "Simulated data"): ["simulate"],
    ("models.md", "encoder=pillars"): ["train", "encoder."],
    ("models.md", "head=anchor"): ["train", "head."],
    ("models.md", "head.nms"): ["train", "head.nms."],
    ("models.md", "backbone=pyramid"): ["train", "backbone."],
}


@cache
def keys_of(command, *choices):
    request = Request.of(command, choices)
    groups = {choice.group for choice in request.sources()[0].choices()}
    return {*dotted_keys(yaml.safe_load(request.as_yaml())), *groups}


@pytest.mark.parametrize(("name", "heading"), SECTIONS)
def test_the_keys_in_a_table_can_be_typed_without_a_plus(name, heading):
    section = re.search(rf"(?ms)^#+ {heading}\n(.*?)(^#|\Z)", page(name))[1]
    table = re.search(r"(?s)\| Key \|.*?(\n\n|\Z)", section)[0]
    keys = re.findall(r"`([\w.]+)`", "".join(re.findall(r"(?m)^\|[^|]*", table)))
    command, *prefix = SECTIONS[name, heading]
    typed = {"".join([*prefix, key]) for key in keys if not key.startswith("trainer.")}
    assert typed and typed <= keys_of(command)


def test_every_dotted_key_in_the_docs_is_in_some_config():
    options = [f"{c.group}={c.name}" for c in installed_sources()[0].choices()]
    groups = (
        "dataset",
        "encoder",
        "backbone",
        "head",
        "augmentation",
        "optimizer",
        "callbacks",
        "logger",
        "box_loss",
    )
    known = set().union(*(keys_of("train", o) for o in options if o.startswith(groups)))
    mentions = re.findall(
        rf"(?<![+\w./])((?:{'|'.join(groups)})(?:\.\w+)+)(?=[=`])",
        "".join(map(Path.read_text, PAGES)),
    )
    free = ("dataset.facts.", "dataset.scaling.")
    assert {key for key in mentions if key.islower() and not key.startswith(free)} <= known


@pytest.mark.slow
def test_the_documented_overfitting_brings_the_loss_to_nearly_zero(run):
    (command,) = re.findall(r"(?m)^pillars (.*overfit_batches.*)", page("commands.md"))
    run(*command.split(), *QUIET, "output=run")
    first, *_, last = read_curves(Path("run"))["loss"].values()
    assert last < 0.01 * first and pillars.read_scores("run")["mAP"] > 0.95
