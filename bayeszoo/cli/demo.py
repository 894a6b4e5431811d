"""`bayeszoo demo`."""

import click
import pandas as pd

from bayeszoo.checking.page import render
from bayeszoo.checking.report import Report
from bayeszoo.checking.twins import check
from bayeszoo.cli import output
from bayeszoo.core import progress
from bayeszoo.estimators.base import Example
from bayeszoo.io.atomic import require_writable, write_atomically
from bayeszoo.registry import CONCEPTS


@click.command()
@click.argument("model", required=False, type=click.Choice(list(CONCEPTS)), metavar="[MODEL]")
@click.option(
    "--report", default="bayeszoo-demo.html", show_default=True, metavar="FILE", help="The HTML report."
)
@click.option("--seed", type=click.IntRange(0), help="Makes the run repeatable.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def demo(model: str | None, report: str, seed: int | None, as_json: bool) -> int:
    """Run both twins of one model, or of all, on real example data. The first run compiles them."""
    require_writable(report)
    names = [model] if model else list(CONCEPTS)
    results: dict[str, tuple[Report, Example]] = {}
    with output.progress_bars():
        for name in names:
            with progress.task(f"{name} ({len(results) + 1} of {len(names)})"):
                cls = CONCEPTS[name].load()
                example = cls._example()
                results[name] = check(cls(**example.options, random_state=seed), **example.arguments), example
        write_atomically(report, render(list(results.values())).encode())
    verdicts = pd.DataFrame(
        [(r.verdict, len(r.table), r.table["ess"].min(), e.question) for r, e in results.values()],
        names,
        ["verdict", "quantities", "ess", "question"],
    )
    worst = min(verdicts["verdict"], key=["disagree", "inconclusive", "agree"].index)
    if as_json:
        output.show_json({"verdict": worst, "models": verdicts, "report": report})
        return output.EXIT_CODES[worst]
    if model:
        result, example = results[model]
        output.say(f"{example.question}\nData: {example.credit}\n")
        output.show_table(result.table, 15)
        output.say()
        output.show_verdict(result.verdict, result.reason)
    else:
        output.show_table(verdicts.drop(columns="question"))
        output.say()
    output.say(f"Report with plots: {report}")
    return output.EXIT_CODES[worst]
