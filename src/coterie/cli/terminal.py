"""Terminal output: results go to stdout, and progress and diagnostics to stderr."""

import io
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    contextmanager,
    nullcontext,
    redirect_stdout,
    suppress,
)
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from coterie.progress import COMPILATION_MESSAGE, JobMonitor, monitor_job

PROGRESS_DELAY_SECONDS = 2  # Outside a terminal, a job that ends sooner shows no progress.
REDIRECTED_TABLE_WIDTH = 1000

# Control characters, and those that change the direction of text.
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def print_result(*lines: str) -> None:
    """Print `lines` to stdout."""
    _open_stdout(soft_wrap=True).print(*map(_escape_text, lines), sep="\n")


def print_diagnostics(label: str, messages: Iterable[str]) -> None:
    """Print each message to stderr, after a `label` such as "Warning"."""
    for message in messages:
        Console(stderr=True, soft_wrap=True).print(_escape_text(f"{label}: {message}"))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table to stdout. A column whose heading starts with ">" is right-aligned."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        is_numeric = heading.startswith(">")
        table.add_column(
            heading.lstrip(">"), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(_escape_text, row))
    _open_stdout(width=None if sys.stdout.isatty() else REDIRECTED_TABLE_WIDTH).print(table)


def reserve_stdout(output_paths: Iterable[Path]) -> AbstractContextManager[object]:
    """Print results to stderr if one of `output_paths` is stdout, which then holds only that."""
    for path in output_paths:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(1)):
                return redirect_stdout(sys.stderr)
    return nullcontext()


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the progress of the enclosed job on stderr."""
    monitor = _TerminalMonitor()
    with monitor_job(monitor), monitor.status or nullcontext():
        yield


class _TerminalMonitor(JobMonitor):
    """Rewrites one status line in a terminal. Elsewhere it prints a line for each slow stage."""

    def __init__(self) -> None:
        super().__init__()
        self.console = Console(stderr=True, soft_wrap=True)
        self.status = self.console.status("") if self.console.is_terminal else None
        self.stage = self.printed_stage = ""
        self.start_time = time.monotonic()

    def show_stage(self, stage: str) -> None:
        self.stage = stage
        self._update_status(stage)

    def show_progress(self, done_count: int, partition_count: int) -> None:
        self._update_status(f"{self.stage}: part {done_count} of {partition_count}")

    def show_compilation(self) -> None:
        self.console.print(COMPILATION_MESSAGE)

    def _update_status(self, text: str) -> None:
        is_slow = time.monotonic() - self.start_time > PROGRESS_DELAY_SECONDS
        if self.status:
            self.status.update(_escape_text(text))
        elif is_slow and self.printed_stage != self.stage:
            self.printed_stage = self.stage
            self.console.print(_escape_text(self.stage))


def _escape_text(value: object) -> Text:
    """Return `value` as text that neither Rich nor the terminal interprets."""
    return Text(_CONTROL_CHARACTERS.sub(" ", str(value)))


def _open_stdout(*, soft_wrap: bool = False, width: int | None = None) -> Console:
    """Return a console that replaces the characters that stdout cannot encode."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    return Console(soft_wrap=soft_wrap, width=width)
