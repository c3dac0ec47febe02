"""How long a checkpoint takes from points in memory to boxes."""

from dataclasses import dataclass
from pathlib import Path

import torch

from pillars.config.parsing import Count
from pillars.console import show_table
from pillars.cpu.allocator import keep_freed_memory
from pillars.inference import Detector
from pillars.inference.engine import precisions_for
from pillars.inference.timing import TOTAL, median_seconds
from pillars.io.files import write_json
from pillars.runs.clouds import CloudSettings
from pillars.runs.folders import require_new
from pillars.simulation.samples import simulated_clouds


@dataclass
class BenchmarkSettings(CloudSettings):
    """conf/benchmark.yaml explains each."""

    clouds: Count
    repeats: Count
    device: str
    precision: str | list[str] | None
    compile: bool
    output: str | None


def benchmark(settings: BenchmarkSettings) -> None:
    """Time each stage in each precision, and print the table."""
    require_new("output", settings.output)
    keep_freed_memory()
    network, wanted = settings.network(), settings.precision
    items = settings.first_inputs(network.task, settings.clouds)
    clouds = [item.points for item in items]
    if not items:
        clouds = [cloud.numpy() for cloud in simulated_clouds(network.task)][: settings.clouds]
    # Without `adapt`, only the feed moves a map's coordinates.
    fit = items[0].fit if items and not settings.adapt else settings.stated()
    precisions = [wanted] if isinstance(wanted, str) else wanted or precisions_for(settings.device)
    times = {}
    for precision in precisions:
        detector = Detector(
            network,
            settings.device,
            precision,
            compile=settings.compile,
            calibration=clouds,
            adapt=settings.adapt,
            fit=fit,
        )
        seconds = median_seconds(detector, clouds, settings.repeats)
        times[detector.precision] = {stage: 1000 * value for stage, value in seconds.items()}
    hardware = f"{torch.get_num_threads()} CPU threads"
    if detector.device.type == "cuda":
        hardware = torch.cuda.get_device_name(detector.device)
    kind = "SIMULATED clouds" if settings.input is None else "cloud(s)"
    size = sum(map(len, clouds)) // len(clouds)
    rows = [[stage, *(f"{own[stage]:.2f} ms" for own in times.values())] for stage in seconds]
    rows.append(["Frames a second", *(f"{1000 / own[TOTAL]:.1f}" for own in times.values())])
    title = f"Medians over {len(clouds)} {kind} of about {size:,} points, on {hardware}"
    show_table(title, ["", *times], rows)
    if settings.output is not None:
        sensor = (items[0].fit if items else fit).to_plain()
        content = {"title": title, "milliseconds": times, "sensor": sensor}
        write_json(Path(settings.output), content)
