"""The `pillars` command."""

import argparse
import gc
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module, metadata
from typing import Any

from pillars.errors import InputError, RunStopped

_COMMANDS = {
    "train": "train a detector; with no arguments, a small one on simulated data",
    "evaluate": "score checkpoint=FILE or results=PATH on a dataset",
    "predict": "find boxes in input=PATH with checkpoint=FILE",
    "track": "follow the objects in the recording input=PATH, or in results=boxes.json",
    "inspect": "check a dataset, and write a page about it",
    "import": "convert an mmdetection3d or OpenPCDet checkpoint=FILE to output=FILE",
    "export": "write checkpoint=FILE as ONNX, from points to boxes",
    "benchmark": "time checkpoint=FILE on input=PATH",
    "prepare": "build a dataset's caches ahead of training",
    "simulate": "write a small dataset: format=kitti|nuscenes|waymo|folder output=PATH",
    "list": "show every choice and where it comes from",
}
_FUNCTIONS = {"import": "convert", "list": "list_choices"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command -> its exit code. `sys.argv` is left as it is: DDP's children re-run it."""
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if options.command is None:
        parser.print_help()
        return 0 if options.help else 2
    try:
        if options.help:
            from pillars.cli.help import command_help

            print(command_help(options.command, _COMMANDS[options.command], options.config_dir))
            return 0
        return _run(options)
    except (InputError, OSError) as error:
        print(f"Error: {error}".encode(errors="backslashreplace").decode(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130


def _run(options: argparse.Namespace) -> int:
    if "torch" not in sys.modules:
        _load_libraries()
    from numba.core.event import install_listener

    from pillars.cli import commands
    from pillars.config.compose import Request
    from pillars.console import CompilingNotice
    from pillars.device import reporting_memory
    from pillars.distributed import is_rank_zero

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        if is_rank_zero():
            print(f"Warning: {message}", file=sys.stderr)

    warnings.showwarning = show_warning
    request = Request.of(options.command, options.settings, options.config_dir, options.multirun)
    if options.cfg or options.resolve:
        print(request.as_yaml(), end="")
        return 0
    name = "sweep" if options.multirun else _FUNCTIONS.get(options.command, options.command)
    try:
        remedy = "Free some, or use precision=fp16. In training, lower device_batch_size."
        with install_listener("numba:compile", CompilingNotice()), reporting_memory(remedy):
            getattr(commands, name)(request)
    except RunStopped as stop:
        # The other ranks exit with 0, or a launcher would kill rank 0 before it has printed.
        if is_rank_zero():
            print(stop, file=sys.stderr)
            return stop.exit_code
    return 0


def _load_libraries() -> None:
    """Their objects live as long as the process. Searching them for garbage, on the way in and
    again on the way out, would add a third to the time of the imports."""
    gc.disable()
    try:
        for name in ("torch", "numba", "hydra", "pillars.checkpoint"):
            import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pillars",
        description="LiDAR 3D object detection with PointPillars and its family.",
        epilog="commands:\n" + "\n".join(f"  {name:11}{text}" for name, text in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    parser.add_argument("command", nargs="?", choices=_COMMANDS, metavar="COMMAND")
    parser.add_argument(
        "settings", nargs="*", default=[], metavar="KEY=VALUE", help="Hydra overrides"
    )
    parser.add_argument("-h", "--help", action="store_true", help="list a command's settings")
    parser.add_argument(
        "--version", action="version", version=f"pillars {metadata.version('pillars')}"
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over a,b,c values")
    parser.add_argument(
        "-cd", "--config-dir", metavar="FOLDER", help="a folder of your own config groups"
    )
    parser.add_argument(
        "-c", "--cfg", nargs="?", const="job", choices=["job"], help="print the settings and stop"
    )
    parser.add_argument("--resolve", action="store_true", help="as --cfg, which always resolves")
    return parser
