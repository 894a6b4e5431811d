"""What the commands print: tables, JSON, progress bars, and CSV that a spreadsheet reads as text."""

import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from bayeszoo.checking.formatting import as_text
from bayeszoo.core import progress
from bayeszoo.io.atomic import write_atomically

EXIT_CODES = {"agree": 0, "disagree": 1, "inconclusive": 3}
_COLOURS = {"agree": "green", "disagree": "red", "inconclusive": "yellow", "pass": "green", "fail": "red"}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def _text(value: object, style: str = "") -> Text:
    """Never markup, and never a terminal's escape codes."""
    return Text(_CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(value)), style)


def say(line: str = "", style: str = "") -> None:
    Console(soft_wrap=not sys.stdout.isatty()).print(_text(line, style))


def show_verdict(verdict: str, reason: str) -> None:
    Console(soft_wrap=not sys.stdout.isatty()).print(
        _text(f"{verdict}: ", f"bold {_COLOURS[verdict]}") + _text(reason)
    )


def show_table(table: pd.DataFrame, most: int = 40, title: str = "") -> None:
    """Print the first rows. A cell is never cut short: a wide table runs past a narrow terminal."""
    text = as_text(table.head(most))
    grid = Table(box=None, pad_edge=False, header_style="bold")
    grid.add_column(_text(table.index.name or ""))
    narrow = sys.stdout.isatty() and len(text.columns) > 6
    for name, dtype in zip(text.columns, table.dtypes, strict=True):
        heading = _text(name.replace(" ", "\n", 1) if narrow else name)
        grid.add_column(heading, justify="right" if dtype.kind in "iuf" else "left", no_wrap=True)
    for row in text.itertuples(name=None):
        grid.add_row(*(_text(cell, _COLOURS.get(cell, "")) for cell in row))
    if title:
        say(f"\n{title}", "bold")
    Console(width=10_000).print(grid)
    if len(table) > most:
        say(f"... and {len(table) - most:,} more rows; --json gives them all.")


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return {
            str(name): _plain(row) for name, row in zip(value.index, value.to_dict("records"), strict=True)
        }
    if isinstance(value, dict | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show_json(content: dict[str, Any]) -> None:
    """Strict JSON: a table maps row labels to rows, and a number that does not exist is null."""
    click.echo(json.dumps(_plain(content), indent=2, allow_nan=False))


def _inert(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula."""
    return (
        f"'{value}"
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        else value
    )


def write_csv(table: pd.DataFrame, path: str | None) -> None:
    """To a file, or to standard output. The index is not written."""
    table = table.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(_inert))
    text = table.rename(columns=_inert).to_csv(index=False, lineterminator="\n")
    if path is None:
        click.echo(text, nl=False)
    else:
        write_atomically(path, text.encode())


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show long work on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        @contextmanager
        def display(description: str, total: float | None) -> Iterator[progress.Update]:
            task = bars.add_task(description, total=total)
            try:
                yield lambda done: bars.update(task, completed=done) if task in bars.task_ids else None
            finally:
                bars.remove_task(task)

        with progress.watching(display):
            yield
