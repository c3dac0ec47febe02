"""What commands print. Only rank 0 prints."""

from collections.abc import Iterable, Iterator, Sequence

from numba.core import event
from rich import box, get_console, progress
from rich.table import Table
from rich.text import Text

from pillars.distributed import is_rank_zero


def say(message: str) -> None:
    if is_rank_zero():
        # A file's name may not be Unicode.
        print(message.encode(errors="backslashreplace").decode(), flush=True)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))  # Text, so that brackets are not read as markup
    if is_rank_zero():
        say(f"\n{title}")
        get_console().print(table)


def track[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """A progress bar, in a terminal."""
    quiet = not (is_rank_zero() and get_console().is_terminal)
    yield from progress.track(items, description, total, transient=True, disable=quiet)


class CompilingNotice(event.Listener):
    """Says once why a command is slow the first time that it needs a kernel."""

    def __init__(self) -> None:
        self.said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            say("Compiling kernels for this computer. They are cached where numba can write.")
        self.said = True

    def on_end(self, _: object) -> None: ...


def report_capped_points(encoder: object) -> None:
    if dropped := int(getattr(encoder, "capped_points", 0)):
        say(f"Note: the encoder's point and pillar caps dropped {dropped:,} points.")
