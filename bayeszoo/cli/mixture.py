"""Clusters from a file. A column of codes would decide the clusters, so it is never used unasked."""

from typing import Any

import click
import pandas as pd

from bayeszoo.checking.selection import USUAL_SIZES, Selection, select_components
from bayeszoo.cli import adapter, output
from bayeszoo.core.errors import InputError
from bayeszoo.estimators.mixture.partitions import gathered

# A column is taken for a code if it has at most this many values, each shared by this many rows on average.
_FEW_VALUES, _ROWS_EACH = 10, 4
_TITLES = {
    "selection": "Numbers of clusters, best first",
    "modes": "Modes of the posterior; the tables below are of mode 0",
    "clusters": "Clusters",
}


class _Sizes(click.ParamType):
    """One number of clusters, or a list of them to choose from."""

    name = "K|K,K,...|auto"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> int | list[int]:
        try:
            sizes = list(USUAL_SIZES if value == "auto" else map(int, value.split(",")))
        except ValueError:
            self.fail(f"{value!r} is not a whole number, a list such as 2,3,4, or auto.", param, ctx)
        return sizes if len(sizes) > 1 else sizes[0]


class Adapter(adapter.Adapter):
    selection: Selection | None = None

    def model_options(self) -> list[click.Option]:
        made = super().model_options()
        (size,) = (option for option in made if option.name == "n_components")
        size.type, size.metavar = _Sizes(), _Sizes.name
        auto = f"auto tries {USUAL_SIZES[0]} to {USUAL_SIZES[-1]}"
        size.help = f"The number of clusters, or some to choose from by BIC; {auto}. {size.help}"
        return made

    def load(self, path: str, values: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        model, arguments = super().load(path, values)
        if (sizes := values.get("n_components")) is None:
            click.echo(
                f"Using the default of {model.n_components} clusters. Set --n-components to another number, "
                "or to auto to choose one.",
                err=True,
            )
        elif isinstance(sizes, list):
            found = self.selection = select_components(
                n_components=sizes, model=model, covariance_types=model.covariance_type, **gathered(arguments)
            )
            click.echo(" ".join([f"BIC chose --n-components {found.n_components}.", *found.notes]), err=True)
            model.set_params(**found.best)
        return model, arguments

    def objection(self, column: pd.Series) -> str | None:
        if (reason := super().objection(column)) is not None:
            return reason
        distinct = column.nunique()
        if distinct == 1:
            return "constant"
        if distinct <= _FEW_VALUES and column.count() >= _ROWS_EACH * distinct:
            raise InputError(
                f"Column {column.name!r} has only {distinct} distinct values, so it would decide the clusters by "
                "itself. Name the columns to use with --column; that may include this one."
            )
        return None

    def _tables(self, model: Any) -> dict[str, pd.DataFrame]:
        tables = {"clusters": model.clusters_}
        if self.selection:
            shown = ["n_parameters", "log_likelihood", "bic", "held_out", "held_out_se", "note"]
            tables["selection"] = self.selection.table.set_index("n_components")[shown]
        return tables | ({"modes": modes} if len(modes := model.modes_) > 1 else {})

    def results(self, model: Any) -> dict[str, Any]:
        likelihood = {"log_likelihood": model.log_likelihood_} if model.trace_ is None else {}
        return super().results(model) | self._tables(model) | likelihood

    def show(self, model: Any) -> None:
        tables = self._tables(model)
        for name, title in _TITLES.items():
            if name in tables:
                output.say(title, "bold")
                output.show_table(tables[name].iloc[:, :10])
                output.say()
        super().show(model)
        if model.trace_ is None:
            output.say(f"\nLog-likelihood: {model.log_likelihood_:.3f}")
