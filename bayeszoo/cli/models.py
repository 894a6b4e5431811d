"""`bayeszoo check` and `bayeszoo fit`: one subcommand for each model, built from its signatures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from bayeszoo.cli import output
from bayeszoo.cli.adapter import Adapter, adapter_for
from bayeszoo.cli.options import about
from bayeszoo.cli.scheduler import scheduled
from bayeszoo.core.errors import InputError, nearest
from bayeszoo.estimators.base import Description
from bayeszoo.io.atomic import require_writable
from bayeszoo.registry import CONCEPTS


class ModelCommands(click.Group):
    """A command whose first argument is a model. `action` gets the model's adapter and the options."""

    def __init__(
        self, name: str, action: Callable[..., int], own: list[click.Parameter], data: bool = True
    ) -> None:
        super().__init__(
            name,
            help=action.__doc__,
            subcommand_metavar="MODEL FILE [OPTIONS]" if data else "MODEL [OPTIONS]",
        )
        self.action, self.own, self.data = action, own, data

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(CONCEPTS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section(f"Models (for their options: bayeszoo {self.name} MODEL --help)"):
            formatter.write_dl([(concept.name, concept.purpose) for concept in CONCEPTS.values()])

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in CONCEPTS:
            from bayeszoo.io.network import is_network_file

            if is_network_file(args[0]):  # Such a file says what the model is.
                args = ["bayesian-network", *args]
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in CONCEPTS:
            raise InputError(f"There is no model {cmd_name!r}. {nearest(cmd_name, CONCEPTS)}")
        adapter = adapter_for(CONCEPTS[cmd_name])
        data = [click.Argument(["file"]), *adapter.data_options()] if self.data else []
        as_json = click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object.")
        parameters = [*self.own, as_json, *data, *adapter.model_options()]
        return click.Command(
            cmd_name, callback=partial(self.action, adapter), params=parameters, help=about(adapter.cls)
        )


def _introduce(description: Description) -> None:
    output.say(f"Data:  {description.data}")
    for heading, lines in (("Model:", description.model), ("Prior:", description.prior)):
        for k, line in enumerate(lines):
            output.say(f"{heading if k == 0 else '':6} {line}")
    output.say()


def _context(adapter: Adapter, model: Any, notes: tuple[str, ...]) -> dict[str, Any]:
    return {
        "model": adapter.concept.name,
        "method": model.method_,
        "columns": getattr(model, "columns_", {}),
        "rows": getattr(model, "n_rows_", None),
        "dropped": getattr(model, "n_dropped_", 0),
        "notes": notes,
    }


def _fit(adapter: Adapter, file: str, save: str | None, as_json: bool, **values: Any) -> int:
    """Fit a model to a file, and print its summary."""
    require_writable(save, file)
    with output.progress_bars(), scheduled(values.get("scheduler")):
        model = adapter.fit(file, values)
        if save:
            model.save(save)
    description = model._describe()
    if as_json:
        output.show_json(
            _context(adapter, model, description.notes)
            | {"converged": model.converged_}
            | adapter.results(model)
        )
    else:
        _introduce(description)
        adapter.show(model)
        for line in (*description.notes, *([f"Saved to {save}"] if save else [])):
            output.say(line)
    return adapter.exit_code(model)


def _check(
    adapter: Adapter,
    file: str,
    report: str | None,
    idata: str | None,
    name: tuple[str, ...],
    as_json: bool,
    **values: Any,
) -> int:
    """Fit both twins of a model to a file, and say whether they agree."""
    from bayeszoo.checking.twins import check

    require_writable(report, file, idata)
    if not all("=" in pair for pair in name):
        raise InputError("--name takes OURS=THEIRS, such as --name p=theta.")
    with output.progress_bars(), scheduled(values.get("scheduler")):
        model, arguments = adapter.load(file, values)
        result = check(model, **arguments, idata=idata, names=dict(pair.split("=", 1) for pair in name))
        if report:
            result.source = "standard input" if file == "-" else Path(file).resolve().name
            result.to_html(report)
    if as_json:
        outcome = {
            "verdict": result.verdict,
            "reason": result.reason,
            "table": result.table,
            "tables": result.tables,
        }
        output.show_json(
            outcome | _context(adapter, result.sampled, result.all_notes) | adapter.results(result.sampled)
        )
    else:
        _introduce(result.description)
        output.show_table(result.table, 15)
        for title, table in result.tables.items():
            output.show_table(table, 15, title)
        output.say()
        for note in result.all_notes:
            output.say(note)
        output.show_verdict(result.verdict, result.reason)
        if report:
            output.say(f"Report: {report}")
    return output.EXIT_CODES[result.verdict]


fit = ModelCommands(
    "fit", _fit, [click.Option(["--save"], metavar="FILE", help="Save the fit, for predict.")]
)
check = ModelCommands(
    "check",
    _check,
    [
        click.Option(["--report"], metavar="FILE", help="Write an HTML report with plots."),
        click.Option(
            ["--idata"], metavar="FILE", help="Judge the draws in this netCDF file instead of sampling."
        ),
        click.Option(["--name"], multiple=True, metavar="OURS=THEIRS", help="A variable's name in --idata."),
    ],
)
