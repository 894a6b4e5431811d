"""`bayeszoo predict`."""

from typing import Any

import click

from bayeszoo.cli import output as show
from bayeszoo.cli.adapter import adapter_for
from bayeszoo.cli.models import require_writable
from bayeszoo.cli.options import reading_options
from bayeszoo.estimators.base import load
from bayeszoo.registry import concept_of


@click.command(params=[*reading_options()])
@click.argument("saved", metavar="MODEL.nc")
@click.argument("file")
@click.option("--output", "-o", metavar="FILE", help="Write the CSV here instead of printing it.")
def predict(saved: str, file: str, output: str | None, **values: Any) -> None:
    """Write the rows of FILE with a saved model's predictions beside them."""
    require_writable(output, saved, file)
    model = load(saved)
    with show.progress_bars():
        table = adapter_for(concept_of(model)).predict(model, file, values)
    show.write_csv(table, output)
