"""The settings of the commands that run a checkpoint on point files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from pillars.checkpoint import Checkpoint
from pillars.config.instantiate import instantiate
from pillars.config.nested import Config
from pillars.errors import InputError
from pillars.inference.inputs import model_input
from pillars.io.sources import Sources
from pillars.network import Network
from pillars.plugins import allow_local_imports
from pillars.runs.feeding import Feed, Input
from pillars.task import LAG, Task


@dataclass
class CloudSettings:
    """conf/_clouds.yaml explains each."""

    checkpoint: str
    input: str | None
    score_threshold: float | None
    columns: list[str] | None
    dtype: str | None
    topic: str | None
    z_offset: float | None
    intensity_factor: Annotated[float, Meta(ge=0)]
    painting: Config
    trust: str | list[str] | None
    config_dir: str | None

    def network(self) -> Network:
        allow_local_imports(self.config_dir)
        return Checkpoint.load(self.checkpoint, self.trust, self.score_threshold).network()

    def feed(self, task: Task, optional: Sequence[str] = ()) -> Feed:
        if self.input is None:
            raise InputError("input= needs a path.")
        form, columns = task.points, self.columns
        fields = form.fields if LAG in (columns or ()) else form.sensor_fields
        painter = instantiate(
            "painting", self.painting, fields=fields, columns=columns or form.columns
        )
        optional = [*[LAG] * (LAG in form.fields and not painter.painted), *optional]
        needed = [f for f in painter.stored_fields if f != "intensity" or self.intensity_factor]
        sources = Sources(
            Path(self.input),
            form,
            fields=needed,
            optional=[name for name in optional if name not in needed],
            columns=columns,
            dtype=self.dtype,
            topic=self.topic,
        )
        return Feed(sources, task, painter, self.z_offset, self.intensity_factor)

    def first_inputs(self, task: Task, count: int) -> list[Input]:
        """With all the model's fields; none if there is no `input`."""
        if self.input is None:
            return []
        items = list(islice(feed := self.feed(task), count))
        if feed.failures:
            raise InputError(feed.failures[0])
        return [
            replace(item, points=model_input(task.points, item.points).numpy()) for item in items
        ]
