"""The settings of the commands that run a checkpoint on point files."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pillars.checkpoint import Checkpoint
from pillars.config.instantiate import instantiate
from pillars.config.nested import Config
from pillars.errors import InputError
from pillars.interop.published import checkpoint_path
from pillars.io.sources import Sources
from pillars.network import Network
from pillars.plugins import allow_local_imports
from pillars.runs.feeding import Feed, Input
from pillars.runs.sensors import Fits, SensorSettings
from pillars.task import LAG, Task


@dataclass
class CloudSettings(SensorSettings):
    """conf/_clouds.yaml explains each."""

    checkpoint: str | None
    input: str | None
    score_threshold: float | None
    columns: list[str] | None
    dtype: str | None
    topic: str | None
    painting: Config
    trust: str | list[str] | None
    config_dir: str | None

    def network(self) -> Network:
        if self.checkpoint is None:
            raise InputError("checkpoint= needs a file, or a published model's name.")
        allow_local_imports(self.config_dir)
        path = checkpoint_path(self.checkpoint)
        return Checkpoint.load(path, self.trust, self.least_score()).network()

    def least_score(self) -> float | None:
        """Of the network's boxes."""
        return self.score_threshold

    def feed(self, task: Task, optional: Sequence[str] = ()) -> Feed:
        if self.input is None:
            raise InputError("input= needs a path.")
        form, columns = task.points, self.columns
        fields = form.fields if LAG in (columns or ()) else form.sensor_fields
        painter = instantiate(
            "painting", self.painting, fields=fields, columns=columns or form.columns
        )
        stated, needed = self.stated(), list(painter.stored_fields)
        if "intensity" in needed and not stated.intensity_factor:
            needed.remove("intensity")
            optional = ["intensity", *optional]
        if LAG in form.fields and not painter.painted:
            optional = [*optional, LAG]
        sources = Sources(
            Path(self.input),
            form,
            fields=needed,
            optional=[name for name in dict.fromkeys(optional) if name not in needed],
            columns=columns,
            dtype=self.dtype,
            topic=self.topic,
        )
        return Feed(sources, Fits(task, stated), painter)

    def first_inputs(self, task: Task, count: int) -> list[Input]:
        """None if there is no `input`. A bad file among them is an error."""
        if self.input is None:
            return []
        items = list(islice(feed := self.feed(task), count))
        if feed.failures:
            raise InputError(feed.failures[0])
        return items
