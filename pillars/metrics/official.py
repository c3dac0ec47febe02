"""Scoring with the official kits, which need an environment of their own."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib import resources
from pathlib import Path

from pillars.errors import InputError
from pillars.metrics.base import Scores
from pillars.metrics.waymo import with_means

_MAKE_KITS = ".venv-kits/bin/python"


class OfficialScorer:
    """`python` is the kits' interpreter: by default the one from `make kits`, or else this one."""

    def __init__(self, python: str | None = None) -> None:
        default = _MAKE_KITS if Path(_MAKE_KITS).exists() else sys.executable
        found = shutil.which(Path(python or default).expanduser())
        if found is None:
            raise InputError(f"scorer.python={python} is not a program. Run `make kits` for one.")
        self.python = found

    def require(self, benchmark: str) -> None:
        """Fail before any detection is spent on it, if this benchmark's kit cannot be used."""
        module = {"nuscenes": "nuscenes", "waymo": "waymo_open_dataset"}.get(benchmark)
        if module is None:
            raise InputError("scorer=official has kits for the nuScenes and Waymo metrics only.")
        probe = f"import importlib.util as u; exit(u.find_spec({module!r}) is None)"
        if subprocess.run([self.python, "-P", "-c", probe], capture_output=True).returncode:
            raise InputError(
                f"{self.python} does not have the official {benchmark} kit. Run `make kits` and"
                f" pass scorer.python={_MAKE_KITS}"
            )

    def __call__(self, benchmark: str, *arguments: str | Path) -> Scores:
        script = resources.files("pillars.metrics.kits") / f"score_{benchmark}.py"
        with tempfile.TemporaryDirectory() as folder:
            answer = Path(folder) / "scores.json"
            done = subprocess.run(
                [self.python, "-P", str(script), *map(str, arguments), str(answer)],
                capture_output=True,
                text=True,
                env=os.environ | {"MPLBACKEND": "Agg"},
            )
            if done.returncode:
                reason = (done.stderr.strip().splitlines() or ["it was killed"])[-1]
                raise InputError(f"The official {benchmark} kit failed: {reason}")
            scores = json.loads(answer.read_text())
        return with_means(scores) if benchmark == "waymo" else scores
