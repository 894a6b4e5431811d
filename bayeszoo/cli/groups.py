"""The conjugate models from a file. Given groups, the output compares or ranks them."""

from collections.abc import Iterable
from typing import Any

import click
import numpy as np
import pandas as pd

from bayeszoo.checking import group_tables
from bayeszoo.cli import adapter, output
from bayeszoo.cli.options import given
from bayeszoo.core.errors import InputError
from bayeszoo.estimators.decision import FEW_GROUPS, Question

#: A larger table of decisions takes seconds, so it is made only if --baseline asks for it.
_MOST_ROWS = 2000


def _nested(table: pd.DataFrame) -> Any:
    """A table for JSON: by group or, with several categories or columns, by those and then by group."""
    if table.index.nlevels == 1:
        return table
    return {label: rows.droplevel(0) for label, rows in table.groupby(level=0, sort=False)}


class Adapter(adapter.Adapter):
    question = Question()

    def _question_options(self) -> list[click.Option]:
        made = [
            click.Option(
                ["--baseline"], metavar="GROUP", help="The group to compare with. [default: the first]"
            ),
            click.Option(
                ["--higher-is-better/--lower-is-better", "higher_is_better"],
                default=None,
                help="Which groups count as best. [default: higher]",
            ),
        ]
        if self.concept.module in ("dirichlet_multinomial", "gaussian"):
            made.append(
                click.Option(["--of"], metavar="LABEL", help="The one category or column to compare.")
            )
        return made

    def data_options(self) -> list[click.Option]:
        return super().data_options() + self._question_options()

    def load(self, path: str, values: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The arguments include the question about the groups, which `bz.check` takes and `fit` does not."""
        asked = given(values, self._question_options())
        if asked and values.get("groups") is None:
            raise InputError("There is nothing to compare without groups. Name their column with --groups.")
        self.question = Question(**asked)
        model, arguments = super().load(path, values)
        return model, arguments | asked

    def fit(self, path: str, values: dict[str, Any]) -> Any:
        model, arguments = self.load(path, values)
        model.fit(**{name: value for name, value in arguments.items() if name not in Question._fields})
        self.question.require_answer(model)
        return model

    def _tables(self, model: Any) -> dict[str, pd.DataFrame]:
        if not model._has_rivals():
            return {}
        (baseline, higher, of), groups, found = self.question, len(model.coords_["group"]), {}
        with output.progress_bars():
            if baseline is not None or groups * len(model._parts(of)) <= _MOST_ROWS:
                found["groups"] = model._decisions(baseline, higher, of)
            if groups > FEW_GROUPS:
                found["ranking"] = model._ranking(higher, of)
        return found

    def results(self, model: Any) -> dict[str, Any]:
        return super().results(model) | {name: _nested(table) for name, table in self._tables(model).items()}

    def show(self, model: Any) -> None:
        found, tables = super().results(model), self._tables(model)
        texts: dict[str, pd.DataFrame] = {}
        summary = self.abridged(model, found["summary"])
        if "groups" in tables:
            texts |= group_tables.decisions(tables["groups"], self.question)
        if "ranking" in tables:  # It takes the place of the groups' own rows.
            summary = summary.iloc[model._layout.size(model._compared()[0]) :]
            texts |= group_tables.ranking(tables["ranking"], self.question)
        if len(summary):
            output.show_table(summary, FEW_GROUPS if "ranking" in tables else 40)
            output.say()
        if "log_evidence" in found:
            output.say(f"Log evidence: {found['log_evidence']:.2f}")
        for title, text in texts.items():
            output.show_table(text, title=title)
        if "ranking" in tables:
            output.say("\n--json gives every group.")

    def predict(self, model: Any, path: str, values: dict[str, Any]) -> Iterable[pd.DataFrame]:
        """New rows are single values even after a fit to summaries, whose means are therefore not scored."""
        summaries = model.columns_.pop("sd", None)
        if model.constant_size_ is not None and values.get(model._size) is None:
            values = values | {model._size: np.format_float_positional(model.constant_size_)}
        tables = super().predict(model, path, values)
        return (t.drop(columns="log_predictive", errors="ignore") for t in tables) if summaries else tables
