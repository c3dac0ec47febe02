"""What the docs tell users to type."""

import re
from pathlib import Path

import pytest

from benchmarks.measure import settings_of
from benchmarks.peers import REPOSITORY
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
        assert settings_of(*command.split(), "dataset.root=PATH").batch_size == int(batch), command


def test_the_example_component_trains_and_loads(run):
    text = page("plugins.md")
    for name, content in re.findall(r"(?s)`(mine/\S+)`:\n\n```\w+\n(.*?)```", text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    train, evaluate = re.findall(r"(?m)^pillars (.*)", text)
    run(*train.split(), *FEW_SCENES, *QUIET)
    assert "mAP" in run(*evaluate.split(), *FEW_SCENES, *QUIET)
