"""`pillars` may reach `datamodules` and `callbacks` only through `_target_`; and outside its
command line and training code it may import neither Hydra nor Lightning."""

import ast
import sys
from pathlib import Path

OUTER = ("pillars.datamodules", "pillars.callbacks", "datamodules", "callbacks")
FRAMEWORKS = (
    "hydra",
    "omegaconf",
    "pytorch_lightning",
    "lightning_fabric",
    "pillars.cli",
    "pillars.training",
)


def imports(path: Path) -> list[tuple[int, str]]:
    found = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            found += [(node.lineno, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = path.parent.parts[: len(path.parts) - node.level] if node.level else ()
            module = [*package, *filter(None, [node.module])]
            found += [(node.lineno, ".".join([*module, alias.name])) for alias in node.names]
    return found


faults = [
    f"{path}:{line}: must not import {name}"
    for path in sorted(Path("pillars").rglob("*.py"))
    for line, name in imports(path)
    for banned in OUTER + FRAMEWORKS * (path.parts[1] not in ("cli", "training", "__main__.py"))
    if f"{name}.".startswith(f"{banned}.")
]
print("\n".join(faults) or "Imports point one way.")
sys.exit(bool(faults))
