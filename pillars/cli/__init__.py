"""The `pillars` command."""

import argparse
import importlib
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from pillars.errors import InputError, RunStopped

_COMMANDS = {
    "train": "train a detector; with no arguments, a small one on simulated data",
    "evaluate": "score checkpoint=FILE or results=PATH on a dataset",
    "predict": "find boxes in input=PATH with checkpoint=FILE",
    "inspect": "check a dataset, and write a page about it",
    "import": "convert an mmdetection3d or OpenPCDet checkpoint=FILE to output=FILE",
    "export": "write checkpoint=FILE as ONNX, from points to boxes",
    "benchmark": "time checkpoint=FILE on input=PATH",
    "prepare": "build a dataset's caches ahead of training",
    "simulate": "write a small dataset: format=kitti|nuscenes|waymo|folder output=PATH",
    "list": "show every choice and where it comes from",
}
_MODULES = {"import": "convert", "inspect": "inspection", "list": "listing"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command -> its exit code. `sys.argv` is left as it is: DDP's children re-run it."""
    options = _parser().parse_intermixed_args(arguments)
    # Only now, since they load torch and numba.
    from numba.core.event import install_listener

    from pillars.cli.config import Request
    from pillars.console import CompilingNotice
    from pillars.distributed import is_first_process

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        if is_first_process():
            print(f"Warning: {message}", file=sys.stderr)

    warnings.showwarning = show_warning
    try:
        request = Request.of(
            options.command, options.settings, options.config_dir, options.multirun
        )
        if options.cfg:
            print(request.as_yaml(), end="")
        elif options.multirun:
            importlib.import_module("pillars.cli.sweep").run(request)
        else:
            module = _MODULES.get(options.command, options.command)
            with install_listener("numba:compile", CompilingNotice()):
                importlib.import_module(f"pillars.cli.{module}").run(request)
    except RunStopped as stop:
        if is_first_process():  # the others leave quietly, lest a launcher kill it mid-sentence
            print(stop, file=sys.stderr)
            return stop.exit_code
    except (InputError, OSError) as error:
        # A loader worker wraps the message in its traceback.
        print(f"Error: {str(error).rpartition('InputError: ')[2].strip()}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pillars",
        description="LiDAR 3D object detection with PointPillars and its family.",
        epilog="commands:\n" + "\n".join(f"  {name:10}{text}" for name, text in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=_COMMANDS, metavar="COMMAND")
    parser.add_argument(
        "settings", nargs="*", default=[], metavar="KEY=VALUE", help="Hydra overrides"
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over a,b,c values")
    parser.add_argument(
        "-cd", "--config-dir", metavar="FOLDER", help="a folder of your own config groups"
    )
    parser.add_argument(
        "-c", "--cfg", nargs="?", const="job", choices=["job"], help="print the settings and stop"
    )
    return parser
