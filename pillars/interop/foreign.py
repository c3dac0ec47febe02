"""A checkpoint of mmdetection3d or OpenPCDet as a Pillars checkpoint: whole, or not at all."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from pillars.blueprint import Blueprint
from pillars.checkpoint import KEY, Checkpoint
from pillars.errors import InputError
from pillars.heads import AnchorHead
from pillars.interop.mmdet3d import read_mmdet3d
from pillars.interop.openpcdet import read_openpcdet, with_bases
from pillars.interop.python_config import read_settings
from pillars.interop.sections import Section
from pillars.interop.tensors import Translation
from pillars.interop.torch_files import read_without_objects

# KITTI checkpoints from before mmengine are run with the configs that mmdetection3d 1.x ships,
# which keep fewer boxes than the config stored in them.
_SHIPPED_LIMITS = {"candidates": 100, "max_boxes": 50}
_MAX_CONFIG_BYTES = 2**20
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def import_checkpoint(source: Path, config: Path | None, output: Path) -> Checkpoint:
    """The checkpoint at `source`, converted and ready to be saved at `output`."""
    content = read_without_objects(source)
    if isinstance(content, dict) and KEY in content:
        raise InputError(f"{source} is already a Pillars checkpoint.")
    try:
        if not isinstance(content, dict):
            raise InputError("it holds no named tensors.")
        tensors = Translation(content.get("model_state") or content.get("state_dict") or content)
        blueprint = _blueprint(content.get("meta") or {}, config, tensors)
        tensors.require_fit(blueprint.build())
    except InputError as error:
        raise InputError(f"{source} cannot be imported: {error}") from None
    except (*_MALFORMED, SyntaxError, yaml.YAMLError) as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(
            f"{source} cannot be imported: {config or 'its config'} is not a usable config of"
            f" mmdetection3d or OpenPCDet ({type(error).__name__}: {reason})."
        ) from None
    return Checkpoint(blueprint, tensors.weights, output)


def _blueprint(meta: Mapping[str, Any], file: Path | None, tensors: Translation) -> Blueprint:
    early = read_settings(meta["config"]) if "config" in meta else None  # from before mmengine
    if early is not None:
        _require_current_boxes(early)
    if file is None and early is None and "cfg" not in meta:
        raise InputError(
            "it holds no config. Add config=FILE: OpenPCDet's YAML file, or the dumped config in"
            " the folder of mmdetection3d's run."
        )
    config = Section(_read_config(file) if file else early or read_settings(meta["cfg"]))
    if "MODEL" in config:
        return read_openpcdet(config, tensors)
    if "_base_" in config:
        raise InputError(
            f"{file} builds on other files with _base_. Give a dumped config: the one in the"
            " training run's folder, or what mmdetection3d's tools/misc/print_config.py prints."
        )
    blueprint = read_mmdet3d(config, meta, tensors)
    head, is_kitti = blueprint.head, config.get("dataset_type") == "KittiDataset"
    if file is None and early is not None and is_kitti and head.kind is AnchorHead:
        arguments = {**head.arguments, "nms": head.arguments["nms"] | _SHIPPED_LIMITS}
        return replace(blueprint, head=replace(head, arguments=arguments))
    return blueprint


def _read_config(file: Path) -> Any:
    if not file.is_file() or file.stat().st_size > _MAX_CONFIG_BYTES:
        raise InputError(f"config={file} is not a text file of at most 1 MB.")
    if file.suffix.lower() == ".py":
        return read_settings(file.read_bytes())
    return with_bases(yaml.safe_load(file.read_bytes()), file)


def _require_current_boxes(config: Mapping[str, Any]) -> None:
    """Before 1.0, sizes began with the width, and the yaw ran the other way. The tensors are alike,
    so only the anchors tell."""
    with suppress(AttributeError, LookupError, TypeError):  # no anchors
        head = config["model"].get("bbox_head") or config["model"]["pts_bbox_head"]
        largest = max(head["anchor_generator"]["sizes"], key=lambda size: size[0] * size[1])
        if largest[0] < largest[1]:
            raise InputError(
                "it is from before the box convention of mmdetection3d 1.0; use the current"
                " release's."
            )
