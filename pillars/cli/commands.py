"""The commands. Each imports its own code when it runs, since torch and Lightning load slowly."""

from dataclasses import replace

from pillars.config.compose import Request
from pillars.errors import InputError


def train(request: Request) -> None:
    from pillars.runs.run import open_run

    with open_run(request) as run:
        # Only now: until the settings are on the disk, a killed run has nothing to resume from.
        from pillars.runs.train import fit

        fit(run)


def evaluate(request: Request) -> None:
    from pillars.runs.evaluate import score
    from pillars.runs.run import open_run

    with open_run(request) as run:
        score(run)


def predict(request: Request) -> None:
    from pillars.runs.predict import PredictSettings, predict

    predict(request.settings(PredictSettings))


def track(request: Request) -> None:
    if request.typed("dataset"):
        from pillars.runs.track_dataset import DatasetTrackSettings, track_dataset

        track_dataset(replace(request, config_name="track_dataset").settings(DatasetTrackSettings))
    else:
        from pillars.runs.track import TrackSettings, track

        track(request.settings(TrackSettings))


def inspect(request: Request) -> None:
    from pillars.runs.inspect import InspectSettings, inspect

    inspect(request.settings(InspectSettings))


def convert(request: Request) -> None:
    from pillars.runs.convert import ImportSettings, convert

    convert(request.settings(ImportSettings))


def export(request: Request) -> None:
    from pillars.runs.export import ExportSettings, export

    export(request.settings(ExportSettings))


def benchmark(request: Request) -> None:
    from pillars.runs.benchmark import BenchmarkSettings, benchmark

    benchmark(request.settings(BenchmarkSettings))


def prepare(request: Request) -> None:
    from pillars.config.settings import RunSettings
    from pillars.runs.prepare import prepare

    if request.typed("output") and request.typed("cache"):
        raise InputError("For `pillars prepare`, output= and cache= are the same thing. Give one.")
    prepare(request.settings(RunSettings))


def simulate(request: Request) -> None:
    from pillars.runs.simulate import SimulateSettings, simulate

    simulate(request.settings(SimulateSettings))


def list_choices(request: Request) -> None:
    from pillars.cli.listing import list_choices

    list_choices(request)


def sweep(request: Request) -> None:
    if request.command == "track":
        from pillars.runs.fleet import track_fleet

        track_fleet(request)
    else:
        from pillars.runs.sweep import sweep

        sweep(request)
