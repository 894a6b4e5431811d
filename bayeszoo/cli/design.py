"""The regressions from a file: a formula names its own columns."""

from typing import Any

from bayeszoo.cli import adapter
from bayeszoo.core.errors import InputError, listing
from bayeszoo.io.table import Table


class Adapter(adapter.Adapter):
    """With --formula, the target and the columns come from its text."""

    def columns(self, table: Table, values: dict[str, Any]) -> dict[str, Any]:
        if not (text := values.get("formula")):
            return super().columns(table, values)
        from bayeszoo.estimators.design.formula import parse

        parsed = parse(text, tuple(table.columns), True)
        target = values.get("target") or next(iter(parsed.targets), None)
        if values.get("target") and parsed.targets and table.column(str(target)) not in parsed.targets:
            raise InputError(f"--target is {target!r}, but the formula predicts {listing(parsed.targets)}.")
        # Only a "." depends on the columns on offer, and only then are they chosen as without a formula.
        named = values.get("column") or (
            parsed.predictors if parsed.predictors == parse(text, ("",), True).predictors else ()
        )
        plan = super().columns(table, values | {"target": target, "column": named})
        if len(parsed.targets) > 1:
            plan["X"] = list(dict.fromkeys([*plan["X"], *map(table.column, parsed.targets)]))
        return plan
