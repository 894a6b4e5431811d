"""Clusters from a file. A column of codes would decide the clusters, so it is never used unasked."""

from typing import Any

import pandas as pd

from bayeszoo.cli import adapter, output
from bayeszoo.core.errors import InputError

# A column is taken for a code if it has at most this many values, each shared by this many rows on average.
_FEW_VALUES, _ROWS_EACH = 10, 4


class Adapter(adapter.Adapter):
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

    def results(self, model: Any) -> dict[str, Any]:
        found = super().results(model)
        if model.trace_ is None:
            return found | {"log_likelihood": model.log_likelihood_}
        return found | ({"modes": model.modes_} if len(model.modes_) > 1 else {})

    def show(self, model: Any) -> None:
        super().show(model)
        if model.trace_ is None:
            output.say(f"\nLog-likelihood: {model.log_likelihood_:.3f}")
        elif len(model.modes_) > 1:
            output.show_table(
                model.modes_.iloc[:, :10], 15, "Modes of the posterior; the summary is of mode 0"
            )
