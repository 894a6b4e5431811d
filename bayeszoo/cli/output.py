"""What the commands print: tables, JSON, and CSV that a spreadsheet reads as text."""

import io
import json
import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bayeszoo.checking.formatting import as_text
from bayeszoo.cli.bars import progress_bars as progress_bars
from bayeszoo.cli.messages import printable
from bayeszoo.core.errors import InputError
from bayeszoo.io.atomic import write_atomically

EXIT_CODES = {"agree": 0, "disagree": 1, "inconclusive": 3}
_COLOURS = {"agree": "green", "disagree": "red", "inconclusive": "yellow", "pass": "green", "fail": "red"}


def _text(value: object, style: str = "") -> Text:
    """Never markup, and never a terminal's escape codes."""
    return Text(printable(str(value)), style)


def say(line: str = "", style: str = "") -> None:
    """Print one line, or a paragraph."""
    Console(soft_wrap=not sys.stdout.isatty()).print(_text(line, style))


def show_verdict(verdict: str, reason: str) -> None:
    """Print a verdict in its colour, and its reason."""
    Console(soft_wrap=not sys.stdout.isatty()).print(
        _text(f"{verdict}: ", f"bold {_COLOURS[verdict]}") + _text(reason)
    )


def _side_by_side(text: pd.DataFrame, label: str, room: int) -> list[list[int]]:
    """The columns' positions, in runs that fit beside the rows' labels."""
    room -= max(map(cell_len, [label, *text.index]))
    runs, used = [list[int]()], 0
    for k, (heading, cells) in enumerate(text.items()):
        width = 2 + max(map(cell_len, [*str(heading).split("\n"), *cells]))
        if runs[-1] and used + width > room:
            runs, used = [*runs, []], 0
        runs[-1].append(k)
        used += width
    return runs


def show_table(table: pd.DataFrame, most: int = 40, title: str = "") -> None:
    """Print the first rows. A cell is never cut short: columns that pass a terminal's edge follow below."""
    text, label, terminal = as_text(table.head(most)), str(table.index.name or ""), sys.stdout.isatty()
    if terminal and len(text.columns) > 6:
        text.columns = [name.replace(" ", "\n", 1) for name in text.columns]
    if title:
        say(f"\n{title}", "bold")
    for run in _side_by_side(text, label, Console().width if terminal else sys.maxsize):
        grid = Table(box=None, pad_edge=False, header_style="bold")
        grid.add_column(_text(label))
        for k in run:
            side: Any = "right" if table.dtypes.iloc[k].kind in "iuf" else "left"
            grid.add_column(_text(text.columns[k]), justify=side, no_wrap=True)
        for row in text.iloc[:, run].itertuples(name=None):
            grid.add_row(*(_text(cell, _COLOURS.get(cell, "")) for cell in row))
        if any(run[:1]):
            say()
        Console(width=10_000).print(grid)
    if len(table) > most:
        say(f"... and {len(table) - most:,} more; --json gives every row.")


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        rows = zip(value.index, value.to_dict("records"), strict=True)
        return {str(name): _plain(row) for name, row in rows}
    if isinstance(value, dict | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show_json(content: dict[str, Any]) -> None:
    """Strict JSON: a table maps row labels to rows, and a number that does not exist is null."""
    click.echo(json.dumps(_plain(content), indent=2, allow_nan=False))


def _inert(column: pd.Series) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula."""
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True)
    if column.dtype == object:
        column = column.map(lambda cell: cell.hex() if isinstance(cell, bytes) else cell)
    text = pa.array(column.astype("str"), pa.large_string())
    number = pc.match_substring_regex(text, r"^[+-][\d.,]+([eE][+-]?\d+)?%?$")
    return pc.if_else(number, text, pc.replace_substring_regex(text, r"^([=+@\t\r-])", r"'\1"))


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Floats to eight significant digits, or more where a row's numbers would differ in fewer than four."""
    values = table.loc[:, floats := table.dtypes.eq("float64").to_numpy()].to_numpy()
    with np.errstate(all="ignore"):
        ordered = np.sort(values, axis=1)
        sizes = np.maximum(-ordered[:, :-1], ordered[:, 1:])
        steps = np.diff(ordered, axis=1) / sizes
        least = steps.min(axis=1, keepdims=True, where=steps > 0, initial=np.inf)
        digits = np.maximum(7, 3 - np.floor(np.log10(least))) - np.floor(np.log10(np.abs(values)))
        # Higher powers of ten, and products past 2^53, are not exact and would leave stray digits.
        scale = 10.0 ** np.clip(digits, 0, 22)
        exact = (digits <= 22) & (np.abs(values) < 2.0**53 / scale)
        table = table.copy()
        table.loc[:, floats] = np.where(exact, np.rint(values * scale) / scale, values)
    return table


def _as_csv(tables: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    for k, table in enumerate(tables):
        names = pd.Series(_inert(pd.Series(table.columns, dtype="str")).to_pylist())
        if not k:
            yield names.to_frame().T.to_csv(index=False, header=False, lineterminator="\n").encode()
        cells = pa.table([_inert(column) for _, column in table.items()], list(names))
        # Arrow writes numbers ten times as fast as pandas does, but it quotes all text or none.
        special = (
            pc.match_substring_regex(c, '[",\r\n]') for c in cells.columns if c.type == pa.large_string()
        )
        quoting = "needed" if any(pc.any(found).as_py() for found in special) else "none"
        how = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
        pyarrow.csv.write_csv(cells, content := io.BytesIO(), how)
        yield content.getvalue()


def write_csv(rows: pd.DataFrame | Iterable[pd.DataFrame], path: str | None) -> None:
    """Write a table, or its chunks, as UTF-8 text to a file or to standard output. The index is not written."""
    if path and Path(path).suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".tsv", ".gz"):
        raise InputError(f"The output is CSV, so {path} would mislead. Give a name that ends in .csv.")
    pieces = _as_csv([rows] if isinstance(rows, pd.DataFrame) else rows)
    if path is not None:
        write_atomically(path, pieces)
        return
    for text in map(bytes.decode, pieces):
        click.echo(printable(text) if sys.stdout.isatty() else text, nl=False, color=True)
