"""Render reports into the HTML template. Jinja escapes all text, and plots are inert images."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd

from bayeszoo.checking.formatting import as_text
from bayeszoo.checking.report import Report
from bayeszoo.checking.verdict import DISAGREE
from bayeszoo.core import progress
from bayeszoo.estimators.base import Example
from bayeszoo.registry import concept_of

#: Rows of a table that are open at first, and that the page holds at all.
SHOWN_ROWS, KEPT_ROWS = 12, 2000


def _table(table: pd.DataFrame) -> dict[str, Any]:
    text = as_text(table.head(KEPT_ROWS))
    rows = list(text.itertuples(name=None))
    return {
        "columns": list(text.columns),
        "numeric": [dtype.kind in "iuf" for dtype in table.dtypes],
        "first": rows[:SHOWN_ROWS],
        "rest": rows[SHOWN_ROWS:],
        "left_out": len(table) - len(rows),
    }


def _results(report: Report) -> dict[str, pd.DataFrame]:
    """The concept's own tables, or else the summary of the twin that describes the posterior better."""
    if report.tables:
        return report.tables
    title, twin, reference = "Estimates", report.reference, report.reference._reference()
    # EM's intervals are too narrow, and a reference in doubt may be wrong in anything.
    if reference.tolerance is not None or reference.doubts:
        title = "Rough estimates, from the reference"
        if not report.supplied and report.verdict != DISAGREE:
            title, twin = "Estimates, from the draws", report.sampled
    summary = twin.summary().iloc[:, :4].set_axis(["mean", "sd", "89% from", "89% to"], axis=1)
    return {title: summary[summary.index.isin(report.table.index)]}


def _section(report: Report, example: Example | None) -> dict[str, Any]:
    plots = []
    with progress.task("Drawing the plots", len(report.plots)) as update:
        for plot in report.plots.values():
            image, width = plot.svg()
            plots.append(
                {
                    "title": plot.title,
                    "caption": plot.caption,
                    "svg": b64encode(image).decode(),
                    "width": width,
                    "diagnostic": plot.diagnostic,
                }
            )
            update(len(plots))
    return {
        "report": report,
        "example": example,
        "concept": report.concept or concept_of(report.reference),
        "table": _table(report.table),
        "tables": {title: _table(table) for title, table in _results(report).items()},
        "plots": plots,
    }


def render(reports: Sequence[tuple[Report, Example | None]]) -> str:
    """One page for one or more reports; the demo's come with their examples."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(sections=[_section(*pair) for pair in reports], version=version("bayeszoo"))
