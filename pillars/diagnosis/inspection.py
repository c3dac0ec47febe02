"""What `pillars inspect` learns from a dataset's splits, and what it finds wrong."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pillars.diagnosis.census import Boxes, Census
from pillars.diagnosis.reach import anchor_ious
from pillars.diagnosis.removal import removal_summary, sideways_classes
from pillars.geometry.conventions import better_convention
from pillars.network import Network
from pillars.reader import Reader
from pillars.sensor.profile import evenly
from pillars.structures import OTHER

_CONVENTION_FRAMES = 64
_MANY = 0.2  # the share of a class's boxes from which a note becomes a warning
_ODD_SIZE = 3  # times larger or smaller than the class's median, along some side


class Inspection:
    """`problems` and `notes` are those met before the splits were open."""

    def __init__(
        self,
        splits: Sequence[Census],
        network: Network,
        problems: Sequence[str],
        notes: Sequence[str],
    ) -> None:
        self.splits, self.task, self.notes = splits, network.task, notes
        self.problems = list(dict.fromkeys([*problems, *(p for s in splits for p in s.problems)]))
        self.boxes = Boxes.join([split.boxes for split in splits])
        self.anchor_ious = anchor_ious(self.boxes.boxes, self.boxes.labels, network)
        self.sound = [(split.reader, index) for split in splits for index in split.sound]
        self.sample = evenly(self._frames_with_boxes(), _CONVENTION_FRAMES)
        frames = ((reader.points(i), reader.objects(i).boxes) for reader, i in self.sample)
        self.verdict = better_convention(frames)

    def of_class(self, label: int) -> Boxes:
        return self.boxes.take(self.boxes.labels == label)

    def coverage(self, label: int) -> np.ndarray:
        """The best anchor's IoU for each of a class's boxes in range; empty with no anchors."""
        if self.anchor_ious is None:
            return np.zeros(0)
        return self.anchor_ious[(self.boxes.labels == label) & self.boxes.in_range]

    def doubts(self) -> dict[str, np.ndarray]:
        """(M,) masks of the boxes that deserve a look, by what is wrong with them."""
        boxes, odd = self.boxes, np.zeros(len(self.boxes), bool)
        wanted = boxes.labels != OTHER
        for label in np.unique(boxes.labels[wanted]):
            sizes = np.log(self.of_class(label).boxes[:, 3:6])
            worst = abs(sizes - np.median(sizes, 0)).max(1)
            odd[boxes.labels == label] = worst > math.log(_ODD_SIZE)
        return {
            "are of an odd size for their class": odd,
            "hold no point": wanted & (boxes.points == 0),
            "lie outside dataset.grid.range": wanted & ~boxes.in_range,
        }

    def findings(self) -> list[tuple[str, str]]:
        """Each is a level and a sentence or two, the gravest first."""
        found = [*self._file_findings(), *self._box_findings(), *self._class_findings()]
        found.sort(key=lambda finding: ("Error", "Warning", "Note").index(finding[0]))
        if all(level == "Note" for level, _ in found):
            found.insert(0, ("Good", "Nothing that was read stands in the way of training."))
        return list(dict.fromkeys(found))

    def _frames_with_boxes(self) -> list[tuple[Reader, int]]:
        return [
            (split.reader, index)
            for split in self.splits
            for index in np.intersect1d(split.sound, split.boxes.frames).tolist()
        ]

    def _file_findings(self) -> Iterator[tuple[str, str]]:
        if self.problems:
            yield "Error", f"{len(self.problems):,} bad file(s) or line(s) would stop training."
        yield from (("Note", note) for note in self.notes)
        for split in self.splits:
            yield from (("Note", note) for note in split.reader.notes)
            sizes = zip(split.sound, split.sizes, strict=True)
            if blank := [split.reader.ids[index] for index, (_, inside) in sizes if not inside]:
                where = f"{len(blank):,} frame(s) of {split.name}, such as {blank[0]},"
                yield "Warning", f"{where} have no point inside dataset.grid.range."
        for reason, count in (+sum((s.dropped for s in self.splits), Counter())).items():
            yield "Note", f"{count:,} points are dropped on reading: {reason}."

    def _box_findings(self) -> Iterator[tuple[str, str]]:
        named = self.verdict.names if self.verdict else ()
        if self.verdict is not None:
            current = getattr(self.splits[0].reader, "convention", None)
            yield "Warning", self.verdict.message(current)
        turned = (np.abs(self.boxes.boxes[:, 6]) > 4 * math.pi).sum()
        if turned > _MANY * len(self.boxes) and "degrees" not in named:
            yield "Warning", f"{turned:,} boxes have a yaw of over two turns. Is it in degrees?"
        total = (self.boxes.labels != OTHER).sum()
        for fault, mask in self.doubts().items():
            if count := mask.sum():
                level = "Warning" if count > _MANY * total else "Note"
                yield level, f"{count:,} of {total:,} boxes {fault}."
        if unused := sum((split.unused for split in self.splits), Counter()):
            yield "Note", f"{unused.total():,} boxes are not used. {removal_summary(unused)}."

    def _class_findings(self) -> Iterator[tuple[str, str]]:
        for warning in sideways_classes(self.task, self.boxes.boxes, self.boxes.labels):
            yield "Warning", warning
        for split in filter(lambda split: split.reader.labelled, self.splits):
            present = split.boxes.labels[split.boxes.in_range]
            if absent := [name for n, name in enumerate(self.task.class_names) if n not in present]:
                yield "Warning", f"{split.name} has no box in range of {', '.join(absent)}."
        for label, kind in enumerate(self.task.classes):
            if (cut := self.of_class(label).share_cut()) > _MANY:
                low, high = self.task.grid.range[2::3]
                yield (
                    "Warning",
                    f"{kind.name}: {cut:.0%} of the points in its boxes lie outside the heights of"
                    f" dataset.grid.range, {low:g} to {high:g} m.",
                )
            if len(ious := self.coverage(label)) and (poor := (ious < kind.match[1]).mean()) > 0.5:
                size = np.median(self.of_class(label).boxes[:, 3:6], 0)
                yield (
                    "Warning",
                    f"{kind.name}: {poor:.0%} of the boxes overlap no anchor by {kind.match[1]:g}."
                    f" They are about {sides(size)} m, and the anchors {sides(kind.size)} m. Change"
                    f" dataset.facts.{kind.name}.size, or use smaller pillars or head=center.",
                )


def sides(size: Iterable[float]) -> str:
    return " x ".join(f"{side:.2f}" for side in size)
