"""Imports point one way: a part of the package may import only the layers before its own, and
Hydra and Lightning only where it is listed. docs/architecture.md describes the layers."""

import ast
import sys
from pathlib import Path

LAYERS = [
    "errors cpu palette",
    "device",
    "structures grid distributed plugins sparse geometry",
    "task stages console layers",
    "io",
    "sensor tracking",
    "encoders backbones heads network reader simulation viz",
    "blueprint metrics",
    "migration soundness",
    "checkpoint",
    "interop",
    "inference",
    "export diagnosis training",
    "config",
    "runs",
    "cli datamodules callbacks",
    "__init__ __main__",
]
LAYER_OF = {part: number for number, parts in enumerate(LAYERS) for part in parts.split()}
LIGHTNING_USERS = ("config", "runs", "training", "datamodules", "callbacks")
USERS = {"hydra": ("config", "runs"), "omegaconf": ("config", "runs")}
USERS |= {"pytorch_lightning": LIGHTNING_USERS, "lightning_fabric": LIGHTNING_USERS}


def imports(path: Path) -> list[tuple[int, str]]:
    found = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            found += [(node.lineno, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:  # relative ones stay in a part
            found += [(node.lineno, f"{node.module}.{alias.name}") for alias in node.names]
    return found


def allowed(part: str, name: str) -> bool:
    package, other, *_ = *name.split("."), ""
    if package == "pillars":
        return other == part or LAYER_OF[other] < LAYER_OF[part]
    return package not in LAYERS[-2].split() and part in USERS.get(package, (part,))


faults = [
    f"{path}:{line}: must not import {name}"
    for folder in ("pillars", "datamodules", "callbacks")
    for path in sorted(Path(folder).rglob("*.py"))
    for line, name in imports(path)
    if not allowed(Path(path.parts[folder == "pillars"]).stem, name)
]
print("\n".join(faults) or "Imports point one way.")
sys.exit(bool(faults))
