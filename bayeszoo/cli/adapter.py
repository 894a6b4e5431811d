"""How a model meets the command line: from a file to `fit`'s arguments, and from a fit to what is printed."""

import inspect
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import click
import pandas as pd
from sklearn.base import is_classifier

from bayeszoo.cli import output
from bayeszoo.cli.options import column_option, given, model_options, reading_options, scheduler_option
from bayeszoo.cli.scheduler import as_dask, with_labels_alike
from bayeszoo.core.errors import DataWarning, InputError, listing, warn
from bayeszoo.estimators.identifiers import why_left_out
from bayeszoo.estimators.labels import Labels
from bayeszoo.estimators.statistics import StatisticsEstimator
from bayeszoo.estimators.supervised.columns import kind_of
from bayeszoo.io.table import Table
from bayeszoo.io.table.cells import folded
from bayeszoo.registry import Concept

#: Besides the classifiers, these models' y holds labels, along this dimension.
_OUTCOME_LABELS = {"dirichlet-multinomial": "category"}


def _used(plan: dict[str, Any]) -> list[str]:
    keys = ([key] if isinstance(key, str) else key for key in plan.values() if not isinstance(key, float))
    return list(dict.fromkeys(name for names in keys for name in names))


def _arguments(source: Any, plan: dict[str, Any]) -> dict[str, Any]:
    """The columns of a plan, from anything that is indexed like a DataFrame."""
    return {name: key if isinstance(key, float) else source[key] for name, key in plan.items()}


def _predictions(model: Any, plan: dict[str, Any], used: pd.DataFrame, length: int) -> pd.DataFrame:
    arguments = _arguments(used, plan)
    for name, value in arguments.items():
        if isinstance(value, pd.DataFrame) and name in model.columns_:
            arguments[name] = value.set_axis(model.columns_[name], axis=1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* get no prediction")  # That would count one chunk's rows.
        return output.rounded(model._predict_table(arguments, length))


def _with_predictions(model: Any, plan: dict[str, Any], table: Table) -> Iterator[pd.DataFrame]:
    blank = total = 0
    for rows, used in table.typed_and_read(_used(plan)):
        predicted = _predictions(model, plan, used, len(rows))
        blank, total = blank + predicted.isna().all(axis=1).sum(), total + len(rows)
        predicted.columns = [f"{name}_predicted" if name in rows else name for name in predicted.columns]
        yield pd.concat([rows.reset_index(drop=True), predicted.reset_index(drop=True)], axis=1)
    if blank:
        warn(DataWarning(f"{blank:,} of {total:,} rows have missing values, and get no prediction."))


class Adapter:
    """The usual way, for tables. A concept's module in `cli` may define a subclass under the same name.

    `values` maps option names to what the user gave, or to None.
    """

    def __init__(self, concept: Concept) -> None:
        self.concept, self.cls = concept, concept.load()
        ignored = getattr(self.cls, "_ignored", ())
        names = [
            name for name in inspect.signature(self.cls.fit).parameters if name not in ("self", *ignored)
        ]
        #: The argument that --column fills, whether --target fills y, and those with options of their own.
        self.main, self.supervised = names[0] if names else "X", names[:2] == ["X", "y"]
        self.further = names[1 + self.supervised :]

    def data_options(self) -> list[click.Option]:
        """The options of `check` and `fit`, other than the constructor's."""
        made = [
            click.Option(
                ["--column", "-c"], multiple=True, metavar="COLUMN", help="A column to use; may be repeated."
            )
        ]
        if self.supervised:
            made.append(click.Option(["--target"], metavar="COLUMN", help="The column to predict."))
        made += map(column_option, self.further)
        if self.cls._distributed:
            made.append(scheduler_option())
        return made + reading_options()

    def model_options(self) -> list[click.Option]:
        """The constructor's options."""
        return model_options(self.cls)

    def objection(self, column: pd.Series) -> str | None:
        """Why a column is not used unless the user names it. It may also raise an InputError to stop."""
        numbers_only = self.main == "X" and not self.supervised
        return why_left_out(column) or (
            "not numbers" if numbers_only and column.dtype.kind not in "iuf" else None
        )

    def takes_several(self, sample: pd.DataFrame) -> bool:
        """Whether several unnamed columns go in together, or the user must pick one."""
        return self.main == "X"

    def choose(self, table: Table, taken: list[str]) -> list[str]:
        """The columns to use when none is named, judged on the first rows. What is left out is said."""
        chunks = table.chunks([name for name in table.columns if name not in taken], lenient=True)
        sample = next(chunks)
        # Numbers with a stray word stay in, so that reading them raises the error that names it.
        spoilt = {*sample.attrs.get("errors", ())}
        if table.is_parquet:
            spoilt |= {name for name, c in sample.items() if c.dtype == "str" and kind_of(c) == "number"}
        reasons = {
            name: None if name in spoilt else self.objection(column) for name, column in sample.items()
        }
        if len(reasons) == 1 and set(reasons.values()) == {"row numbers"}:
            return list(reasons)
        if "empty" in reasons.values() and next(chunks, None) is not None:
            so_far = f"empty in the first {len(sample):,} rows"
            reasons = {name: so_far if reason == "empty" else reason for name, reason in reasons.items()}
        if left := [
            f"{name!r} ({reason})" for name, reason in reasons.items() if reason not in (None, "empty")
        ]:
            click.echo(f"Left out {', '.join(left)}. Name columns with --column to choose others.", err=True)
        chosen = [name for name, reason in reasons.items() if reason is None]
        several = self.takes_several(sample[chosen])
        if not chosen or (len(chosen) > 1 and not several):
            raise InputError(
                f"Say which column to use with --column. The file has {listing(table.columns, 30)}."
            )
        return chosen

    def _further_columns(self, table: Table, values: dict[str, Any]) -> dict[str, Any]:
        plan: dict[str, Any] = {}
        for name in self.further:
            if (value := values.get(name)) is not None:
                is_number = name != "groups" and value.replace(".", "", 1).isdecimal()
                plan[name] = float(value) if is_number and value not in table.columns else table.column(value)
        return plan

    def _label_columns(self, model: Any, plan: dict[str, Any]) -> dict[str, Labels]:
        """The columns of a plan that hold labels, each with those that the model has from its fit."""
        coords, schema, found = getattr(model, "coords_", {}), getattr(model, "schema_", None), {}
        outcome = "class" if is_classifier(model) else _OUTCOME_LABELS.get(self.concept.name)
        outcome = "outcome" if "outcome" in coords else outcome  # A success and a failure, by their labels.
        for argument, dim in {"groups": "group", "y": outcome}.items():
            if dim and isinstance(plan.get(argument), str):
                found[plan[argument]] = coords.get(dim, ())
        if schema is not None:
            own = dict(zip(schema.names, plan["X"], strict=False))
            terms = getattr(getattr(model, "formula_", None), "levels", {})
            for name, dim in zip(schema.named("codes"), schema.level_dims, strict=True):
                in_formula = (levels for term, levels in terms.items() if name in re.split(r"[(,)]", term))
                found[own[name]] = coords.get(dim) or next(in_formula, ())
        return found

    def columns(self, table: Table, values: dict[str, Any]) -> dict[str, Any]:
        """For each argument of `fit`, a list of columns, one column's name, or a number for every row."""
        plan: dict[str, Any] = {}
        if self.supervised:
            if not values.get("target"):
                raise InputError(
                    f"Say which column to predict with --target. The file has {listing(table.columns, 30)}."
                )
            plan["y"] = table.column(values["target"])
        plan |= self._further_columns(table, values)
        named = [table.column(name) for name in values.get("column") or ()]
        if self.supervised and plan["y"] in named:
            raise InputError(f"{plan['y']!r} is the target, so it cannot also be a predictor.")
        chosen = list(dict.fromkeys(named)) or self.choose(table, list(plan.values()))
        return {self.main: chosen[0] if self.main == "y" and len(chosen) == 1 else chosen, **plan}

    def load(self, path: str, values: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The unfitted model, and the arguments for `fit` or `bz.check`."""
        table = Table(path, **given(values, reading_options()))
        return self.cls(**given(values, self.model_options())), self.fit_arguments(table, values)

    def fit_arguments(self, table: Table, values: dict[str, Any]) -> dict[str, Any]:
        """A large file is streamed, and with --scheduler Dask reads it."""
        if table.is_empty:
            raise InputError(f"{table.path} has column names, but no rows.")
        plan = self.columns(table, values)
        for name in self._label_columns(self.cls(), plan):
            table.require_labels(name)
        if self.supervised:
            table.categorical = table.text.intersection(plan["X"])
        if values.get("scheduler"):
            return _arguments(with_labels_alike(table, as_dask(table, _used(plan))), plan)
        streamed = table.is_large and issubclass(self.cls, StatisticsEstimator)
        return _arguments(table if streamed else table.read(_used(plan)), plan)

    def fit(self, path: str, values: dict[str, Any]) -> Any:
        """The model, fitted to a file."""
        model, arguments = self.load(path, values)
        return model.fit(**arguments)

    def exit_code(self, model: Any) -> int:
        """0, or 3 for a fit that did not converge."""
        return 0 if model.converged_ else output.EXIT_CODES["inconclusive"]

    def results(self, model: Any) -> dict[str, Any]:
        """What --json holds about a fit; it must have "summary"."""
        evidence = {"log_evidence": model.log_evidence_} if hasattr(model, "log_evidence_") else {}
        return {"summary": model.summary(), **evidence}

    def abridged(self, model: Any, summary: pd.DataFrame) -> pd.DataFrame:
        """A summary to print: without the Monte Carlo error, or the lower triangles of symmetric matrices."""
        mirrored = model._layout.quantities.delete(model._layout.distinct)
        return summary.drop(index=mirrored, columns="mcse_mean", errors="ignore")

    def show(self, model: Any) -> None:
        """Print a fit's results."""
        results = self.results(model)
        output.show_table(self.abridged(model, results["summary"]))
        if "log_evidence" in results:
            output.say(f"\nLog evidence: {results['log_evidence']:.2f}")

    def predict(self, model: Any, path: str, values: dict[str, Any]) -> Iterable[pd.DataFrame] | pd.DataFrame:
        """The file's rows, chunk by chunk, with the model's `_predict_table(arguments, rows)` beside them."""
        table = Table(path, **given(values, reading_options()))
        present, plan = set(map(folded, table.columns)), self._further_columns(table, values)
        for name, columns in model.columns_.items():
            optional = name == "sample_weight" or name == ("y" if self.supervised else self.main)
            if name not in plan and (not optional or {folded(str(c)) for c in columns} <= present):
                found = [table.column(str(column)) for column in columns]
                plan[name] = found if name == "X" or len(found) > 1 else found[0]
        if self.main == "X" and "X" not in model.columns_:  # The fit had no column names.
            plan["X"] = self.choose(table, list(plan.values()))
        for name, known in self._label_columns(model, plan).items():
            table.require_labels(name, known)
        return _with_predictions(model, plan, table)


def adapter_for(concept: Concept) -> Adapter:
    """The concept's own adapter, or the usual one."""
    return (concept.hook("cli", "Adapter") or Adapter)(concept)
