"""An imported model's settings as an experiment file, so that fine-tuning keeps every tensor."""

from typing import Any

import yaml

from pillars.blueprint import Blueprint
from pillars.checkpoint import describe
from pillars.errors import InputError
from pillars.network import STAGES


def experiment_text(blueprint: Blueprint) -> str:
    plain = describe(blueprint)
    task = plain["task"]
    facts = {
        kind["name"]: {key: value for key, value in kind.items() if key not in ("name", "paste")}
        for kind in task["classes"]
    }
    settings: dict[str, Any] = {
        "defaults": [{f"override /{stage}": plain[stage]["name"]} for stage in ("encoder", "head")],
        "dataset": {"grid": task["grid"], "classes": list(facts), "facts": facts},
        **{stage: plain[stage]["arguments"] for stage in STAGES},
    }
    for key in ("fields", "scaling", "sweeps", "ego_radius"):
        settings["dataset"][key] = task["points"][key]
    text = yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True)
    if "${" in text:
        raise InputError("A name in the checkpoint holds ${, which an experiment would evaluate.")
    return f"# @package _global_\n{text}"
