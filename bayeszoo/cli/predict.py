"""`bayeszoo predict`."""

import sys
from contextlib import nullcontext
from typing import Any

import click

from bayeszoo.cli import output as show
from bayeszoo.cli.adapter import adapter_for
from bayeszoo.cli.options import column_option, given, reading_options
from bayeszoo.core.errors import InputError
from bayeszoo.estimators.base import load
from bayeszoo.io.atomic import require_writable
from bayeszoo.registry import concept_of

_CONDITIONS = [column_option(name) for name in ("groups", "trials", "exposure")]


@click.command(params=[*_CONDITIONS, *reading_options()])
@click.argument("saved", metavar="MODEL.nc")
@click.argument("file")
@click.option("--output", "-o", metavar="FILE", help="Write the CSV here instead of printing it.")
def predict(saved: str, file: str, output: str | None, **values: Any) -> None:
    """Write the rows of FILE with a saved model's predictions beside them.

    Columns are found under the names that they had in the fit, unless an option names others.
    The columns lower and upper bound an equal-tailed 89% predictive interval.
    """
    require_writable(output, saved, file)
    model = load(saved)
    adapter = adapter_for(concept_of(model))
    if unknown := given(values, _CONDITIONS).keys() - adapter.further:
        raise InputError(f"--{unknown.pop()} does not apply to a {adapter.concept.name} model.")
    # Bars would be drawn among rows that go to the same terminal.
    with nullcontext() if output is None and sys.stdout.isatty() else show.progress_bars():
        show.write_csv(adapter.predict(model, file, values), output)
