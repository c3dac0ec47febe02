"""What a dataset holds and what is wrong with it, before any training."""

from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from pillars.config.derivation import Derivation
from pillars.config.parsing import Count
from pillars.config.settings import RunSettings
from pillars.console import say
from pillars.diagnosis.caps import CapLoss, study_caps
from pillars.diagnosis.census import Census
from pillars.diagnosis.frames import FrameView
from pillars.diagnosis.inspection import Inspection
from pillars.diagnosis.overview import add_caps, overview_page, print_overview
from pillars.encoders.caps import Caps
from pillars.errors import InputError
from pillars.grid import MAX_CELLS_PER_SIDE
from pillars.io.files import atomic_file
from pillars.reader import Reader
from pillars.runs.folders import new_folder
from pillars.sensor.profile import evenly
from pillars.structures import Objects
from pillars.task import Task
from pillars.viz.layers import label_layers
from pillars.viz.page import Page, columns, notice, table
from pillars.viz.recording import Recording

_PAPER_PILLARS = 12_000


class CapSettings(msgspec.Struct, forbid_unknown_fields=True):
    scans: Annotated[int, Meta(ge=0)]
    max_points: Count
    grids: list[tuple[Annotated[float, Meta(gt=0)], Count]]
    rule: Literal["stop", "first"]


@dataclass(kw_only=True)
class InspectSettings(RunSettings):
    """conf/inspect.yaml explains each."""

    split: Any
    frames: Count | None
    pictures: Annotated[int, Meta(ge=0, le=100)]
    rerun: bool
    caps: CapSettings

    def show(self, derivation: Derivation) -> None:
        derivation.show_entries()  # its notes are told with the other findings


def inspect(settings: InspectSettings) -> None:
    """Check the dataset, print the findings and write the page."""
    with new_folder(settings.output, "inspect") as folder:
        recording = Recording(folder) if settings.rerun else None
        network = settings.build_network()
        derivation = settings.derivation or Derivation({})
        readers, problems = _open_splits(settings, network.task)
        splits = [Census.of(name, reader, settings.frames) for name, reader in readers.items()]
        inspection = Inspection(splits, network, problems, derivation.notes)
        losses = _study_caps(settings, inspection)

        source = str(settings.dataset.get("root") or "The built-in dataset")
        if splits[0].reader.simulated:
            source += " (SIMULATED)"
        page = overview_page(inspection, source, recording)
        if derived := [[d.key, d.text, d.reason] for d in derivation.entries]:
            rows = table(["Setting", "Value", "Reason"], derived, words=(0, 1, 2))
            page.section(
                "Settings", "Derived from the training split. Each can be overridden.", rows
            )
        if settings.pictures:
            _add_pictures(page, settings, inspection, recording)
        if losses:
            scans, caps = min(settings.caps.scans, len(inspection.sound)), settings.caps
            setup = (
                f"in {scans} scans, with {caps.max_points} points a pillar and the rule {caps.rule}"
            )
            add_caps(page, inspection, losses, setup)
        page.write(folder / "inspect.html")
        print_overview(inspection, losses)
        say(f"\nThe page is {folder / 'inspect.html'}")
        if recording is not None:
            recording.close()
        if inspection.problems:
            with atomic_file(path := folder / "problems.txt") as file:
                file.writelines(f"{p}\n".encode(errors="replace") for p in inspection.problems)
            raise InputError(f"The dataset has bad files or lines. All are listed in {path}")


def _open_splits(settings: InspectSettings, task: Task) -> tuple[dict[str, Reader], list[str]]:
    """-> those that open, if need be without their missing frames, and what kept any from it."""
    train, val = settings.dataset["train_split"], settings.dataset["val_split"]
    wanted = [train, val] if settings.split is None else [settings.split]
    readers, errors = {}, []
    for role, name in zip(("train", "val"), wanted, strict=False):
        title = name if isinstance(name, str) else role if settings.split is None else "chosen"
        for retry in (False, True):
            try:
                readers[title] = settings.reader(task, name, training=name == train)
                break
            except InputError as error:
                errors.append(error)
                if retry or settings.dataset.get("skip_missing") is not False:
                    break
                settings.dataset["skip_missing"] = True
    if not readers:
        raise errors[0]
    return readers, [problem for error in errors for problem in error.problems]


def _study_caps(settings: InspectSettings, inspection: Inspection) -> list[CapLoss]:
    """On the dataset's own grid too, and without those that are too fine for its range."""
    study, grid = settings.caps, inspection.task.grid
    limits = {grid.pillar_size: _PAPER_PILLARS} | dict(study.grids)
    if settings.encoder.get("max_pillars"):
        limits[grid.pillar_size] = settings.encoder["max_pillars"]
    finest = grid.pillar_size * max(grid.width, grid.height) / MAX_CELLS_PER_SIDE
    sizes = sorted(size for size in limits if size >= finest)
    grids = [(size, Caps(study.max_points, limits[size], study.rule)) for size in sizes]
    frames = evenly(inspection.sound, study.scans)
    return study_caps((reader.points(i) for reader, i in frames), grid, grids) if frames else []


def _add_pictures(
    page: Page, settings: InspectSettings, inspection: Inspection, recording: Recording | None
) -> None:
    """The first frames that training would draw; or, if it could not start, any sound ones."""
    names, figures = inspection.task.class_names, []
    try:
        if inspection.problems or settings.split not in (None, settings.dataset["train_split"]):
            raise InputError("Only a training split with no bad files is drawn augmented.")
        data = settings.build_datamodule()
    except InputError as error:
        for reader, index in evenly(inspection.sample or inspection.sound, settings.pictures):
            layers = label_layers(reader.frame(index).objects, names)
            figures.append(FrameView(reader, True, recording).figure(index, "As stored", layers))
        page.section("Pictures", "", notice("Note", str(error)), columns(figures, wide=True))
        return
    view = FrameView(data.training_batches.reader, True, recording)
    for draw in islice(chain.from_iterable(data.sampler), settings.pictures):
        layers = label_layers(view.reader.frame(draw.frame).objects, names)
        figures.append(view.figure(draw.frame, "As stored", layers))
        batch = data.training_batches[[draw]]
        layers = label_layers(Objects.of(batch.boxes.numpy(), batch.labels.numpy()), names)
        figures.append(view.figure(draw.frame, "Augmented", layers, batch.points.numpy()))
    steps = ", ".join(name for name, step in (settings.augmentation or {}).items() if step)
    introduction = f"The first frames of training. Augmentation: {steps or 'none'}."
    page.section("Pictures", introduction, columns(figures, wide=True))
