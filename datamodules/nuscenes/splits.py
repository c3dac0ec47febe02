"""Which version's tables, and which of their scenes, a split means."""

from collections.abc import Sequence
from pathlib import Path

from pillars.errors import InputError, suggestion
from pillars.io.files import official_split
from pillars.reader import missing_dataset

_SPLITS = ("train", "val", "trainval", "test", "mini_train", "mini_val")


def find_version(root: Path, split: str | Sequence[str], version: str | None) -> str:
    if version is not None:
        wanted = [version]
    elif split == "test":
        wanted = ["v1.0-test"]
    elif split in ("mini_train", "mini_val"):
        wanted = ["v1.0-mini", "v1.0-trainval"]
    else:
        wanted = ["v1.0-trainval", "v1.0-mini", "v1.0-test"]
    for name in wanted:
        if (root / name).is_dir():
            return name
    others = [file.parent.name for file in sorted(root.glob("*/scene.json"))]
    if version is None and len(others) == 1 and not others[0].startswith("v1.0-"):
        return others[0]  # another dataset's, such as Lyft's train_data
    hint = f". dataset.version= may name {' or '.join(others)}" if others else ""
    raise missing_dataset(root, "nuScenes", f"it has no folder {' or '.join(wanted)}{hint}")


def choose_scenes(
    split: str | Sequence[str], version: str, held: Sequence[str]
) -> tuple[list[str], bool]:
    """The split's scenes that the tables hold, and whether they make up a whole official split."""
    listing = f"They hold {', '.join(held[:12])}{', ...' * (len(held) > 12)}."
    if isinstance(split, str) and split in _SPLITS:
        parts = ["train", "val"] if split == "trainval" else [split]
        mini = "mini_" * (version.endswith("mini") and not split.startswith(("mini", "test")))
        official = {scene for part in parts for scene in official_split(f"nuscenes_{mini}{part}")}
        scenes = [scene for scene in held if scene in official]
        if not scenes:
            raise InputError(
                f"The {version} tables hold none of the {len(official)} scenes of {mini}{split}."
                f" {listing} Name scenes instead, as in dataset.train_split=[{held[0]}] or"
                f" dataset.val_split=[{held[-1]}]."
            )
        return scenes, len(scenes) == len(official)
    scenes = [split] if isinstance(split, str) else list(split)
    for scene in scenes:
        if scene not in held:
            hint = listing if scene.startswith("scene") else suggestion(scene, _SPLITS)
            raise InputError(
                f"{scene} is neither a split nor a scene in the {version} tables. {hint}"
            )
    return scenes, False
