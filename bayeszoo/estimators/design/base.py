"""What the two regressions share: `formula`, `fit_intercept`, and coefficients under the users' names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core.design import CoefficientPrior, Undetermined
from bayeszoo.core.errors import InputError, listing
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.supervised import Table
from bayeszoo.estimators import inputs, labels
from bayeszoo.estimators.design.matrix import Design, require_width
from bayeszoo.estimators.grouped import NOTABLE_PRIOR_SHARE, in_words
from bayeszoo.estimators.inputs import Batch
from bayeszoo.estimators.labels import Coords, Labels
from bayeszoo.estimators.layout import as_index
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.supervised.base import SupervisedEstimator

if TYPE_CHECKING:
    from bayeszoo.estimators.design.formula import Formula
    from bayeszoo.models.rows import Rows


class Regression(SupervisedEstimator):
    """Shared options:
        fit_intercept: False leaves the intercept out, as does "0 +" in a formula.
        formula: such as "log(y) ~ a * b + C(g, Treatment('x'))", in formulaic's language. With a left side, y
            may be omitted if X has its columns. Without a formula, every column is used, and a text or
            categorical one gets a coefficient for each level after its first.

    `coords_["column"]` names the coefficients, and `design_matrix(X)` gives the columns that they multiply.
    """

    fit_intercept: bool
    formula: str | None

    formula_: "Formula | None"
    design_: Design

    # Reading.

    def _draft_formula(self, X: Any) -> "Formula | None":
        """The fit's formula or, before there is one, the option as a formula that has seen no rows."""
        if hasattr(self, "formula_") or self.formula is None:
            return getattr(self, "formula_", None)
        from bayeszoo.estimators.design.formula import Formula

        if not isinstance(self.formula, str):
            raise InputError(f"formula must be text such as 'y ~ a + b', but it is {self.formula!r}.")
        if sparse.issparse(X) or not any(isinstance(name, str) for name in X.columns):
            raise InputError("A formula needs X to be a DataFrame with named columns.")
        return Formula(
            self.formula, tuple(c for c in X.columns if isinstance(c, str)), bool(self.fit_intercept), {}, {}
        )

    def _bind(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """y is always there, as `_tables` takes its absence to mean rows to predict."""
        return {"X": None, "y": None} | super()._bind(*args, **kwargs)

    def _tables(self, arguments: dict[str, Any]) -> dict[str, Any]:
        tables = super()._tables(arguments)
        if (formula := self._draft_formula(X := tables["X"])) is None:
            return tables
        from bayeszoo.estimators.design.formula import select

        if sparse.issparse(X):
            raise InputError("A formula needs X to be a DataFrame with named columns, not sparse.")
        targets, tables["X"] = formula.parsed.targets, select(X, formula.parsed.predictors)
        if targets and "y" in arguments:
            given = Batch(tables).column("y") if "y" in tables else None
            if given is not None and len(targets) == 1 and targets[0] not in X.columns:
                tables["y"] = given.to_frame(targets[0])
            else:
                tables["y"] = select(X, targets)
                if given is not None and not np.all(
                    given.isna() | (given.to_numpy() == X[targets[0]].to_numpy())
                ):
                    raise InputError(
                        f"y differs from column {targets[0]!r}, which the formula predicts. Omit y."
                    )
        return tables

    def _typed(self, X: pd.DataFrame) -> pd.DataFrame:
        """The checked columns, as formulaic should see them."""
        factors = self.formula_.parsed.factors if self.formula_ else []
        columns, compared = {}, " ".join(factor.expr for factor in factors if {"<", ">"} & {*factor.expr})
        for name, kind in zip(self.schema_.names, self.schema_.kinds, strict=True):
            if kind == "categorical":
                codes, seen = labels.encode(X[name], "X")
                ordered = getattr(X[name].dtype, "ordered", False)
                # I(size > 'small') needs that label's place, also among rows that lack it.
                kept = [k for k, label in enumerate(seen) if ordered and repr(label) in compared]
                codes, seen = labels.used(codes, seen, kept)
                columns[name] = pd.Categorical.from_codes(codes, as_index(seen), ordered)
            else:
                columns[name] = inputs.real(X[name], "X")
        return pd.DataFrame(columns, X.index, copy=False)

    def _lesson(self, draft: "Formula", rows: Batch) -> tuple["Formula", Batch]:
        """The formula and the rows that it learns from, given the complete rows at hand."""
        return draft, rows

    def _learn_columns(self, batch: Batch) -> None:
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, but it is {self.fit_intercept!r}.")
        super()._learn_columns(batch)
        if self.formula_ is None:
            self._require_columns(batch["X"])
            require_width(len(self.schema_.places["numbers"]), self.schema_, {})
            return
        formula, rows = self._lesson(self.formula_, self._complete(batch))
        self._require_data(len(rows))
        self.formula_ = formula.learned(self._typed(rows["X"]), rows["y"])
        require_width(len(self.formula_.names), self.schema_, {})
        if not (self.formula_.names or self._intercept):
            raise InputError(f"The formula {self.formula!r} has no terms.")

    def _ingest(self, arguments: dict[str, Any]) -> None:
        if not hasattr(self, "formula_"):
            self.formula_ = self._draft_formula(super()._tables(arguments)["X"])
        super()._ingest(arguments)

    def _read_table(self, batch: Batch, known: Coords) -> tuple[Table, Coords, dict[Any, set[Any]]]:
        if self.formula_ is None:
            return super()._read_table(batch, known)
        nothing = np.empty((len(batch), 0))
        return Table(self.formula_.matrix(self._typed(batch["X"])), nothing.astype(np.int32), nothing), {}, {}

    def _levels_of(self, name: Any) -> Labels:
        return super()._levels_of(name) if self.formula_ is None else self.formula_.levels.get(name, ())

    def _response(self, batch: Batch) -> Batch:
        """With y as the formula's left side gives it."""
        if self.formula_ is None or not self.formula_.parsed.targets:
            return batch
        return Batch(batch.tables | {"y": self.formula_.response(batch["y"])})

    # The design.

    @property
    def _intercept(self) -> bool:
        return bool(self.fit_intercept) if self.formula_ is None else self.formula_.parsed.intercept

    @property
    def _derived(self) -> tuple[int, ...]:
        return () if self.formula_ is None else self.formula_.derived

    def _set_design(self, shares: Array) -> None:
        """Set `design_`, given the share of the rows at each level in `coords_`. Levels without rows go."""
        if self.formula_ is not None:
            self.design_ = Design.plain(self.formula_.names)
        else:
            self.coords_ = self.schema_.without_empty_levels(self.coords_, shares)
            self.design_ = Design.of(self.schema_, self.coords_, shares[shares > 0], self._intercept)
        self.coords_ = self.coords_ | {"column": self.design_.names}

    def _row_width(self) -> int:
        return len(self.design_.names) + 1

    def _line(self, values: Draws, table: Table) -> Array:
        """intercept + x . coef, (..., n), for values with any leading axes."""
        values = self._with_coef(values)
        return self.design_.times(table, values["coef"]) + np.expand_dims(values.get("intercept", 0.0), -1)

    def design_matrix(self, X: Any) -> pd.DataFrame:
        """The columns (n, p) that the coefficients multiply, under their names."""
        check_is_fitted(self)
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(
            self._each_block(X, self.design_.matrix), index, as_index(self.design_.names), copy=False
        )

    @contextmanager
    def _naming_columns(self) -> Iterator[None]:
        try:
            yield
        except Undetermined as error:
            raise Undetermined(error.column, self.design_.names[error.column]) from None

    def _coefficient_dims(self, *outer: str) -> dict[str, tuple[str, ...]]:
        intercept = {"intercept": outer} if self._intercept else {}
        return intercept | ({"coef": (*outer, "column")} if self.design_.names else {})

    def _with_coef(self, draws: Draws) -> Draws:
        """A formula of only an intercept has no variable `coef`, but the numerics expect an empty one."""
        return draws if "coef" in draws else draws | {"coef": np.zeros((*np.shape(draws["intercept"]), 0))}

    def _pymc_rows(self, rows: Encoded) -> "Rows":
        from bayeszoo.models.rows import Rows

        coords: Coords = {dim: self.coords_[dim] for dim in ("class", "column") if dim in self.coords_}
        return Rows(np.zeros(len(rows), dtype=np.intp), rows.weight, coords)

    def _prior_in_words(self, prior: CoefficientPrior, unit: str = "") -> tuple[str, ...]:
        lines = []
        if prior.intercept_variance == np.inf:
            lines.append("flat in the intercept")
        elif prior.intercept_variance is not None:
            name = "the prediction at the columns' means" if prior.center.any() else "intercept"
            lines.append(
                f"{name} ~ Normal({prior.intercept_mean:.4g}, sd = {unit}{prior.intercept_variance**0.5:.4g})"
            )
        if len(prior.coef_root) < len(prior.center):
            lines.append("flat in coef" + (", in some directions" if len(prior.coef_root) else ""))
        elif len(prior.center):
            lines.append(f"coef ~ Normal({in_words(prior.coef_mean)}, sd = {unit}{in_words(prior.coef_sd)})")
        return tuple(lines)

    def _baseline_notes(self) -> tuple[str, ...]:
        """Name the level that the coefficients of each categorical column are measured from."""
        if self.formula_ is None:
            levels = map(self.coords_.get, self.schema_.level_dims)
            columns: dict[Any, Any] = dict(zip(self.schema_.named("codes"), levels, strict=True))
        else:
            columns = self.formula_.levels
        names, found = "\n".join(map(str, self.design_.names)), []
        for column, own in columns.items():
            rest = [level for level in own if f"{column}[T.{level}]" not in names]
            found += [f"{rest[0]!r} for {column}"] if len(rest) == 1 < len(own) else []
        more = ", ..." * (len(found) > 10)
        note = f"A coefficient named [T.level] compares that level with a baseline: {', '.join(found[:10])}{more}."
        return (note,) if found else ()

    def _prior_notes(self, prior: CoefficientPrior, posterior_sd: Array) -> tuple[str, ...]:
        """Name the coefficients whose posterior sd (..., p), in the prior's unit, is near the prior's."""
        if len(prior.coef_root) < len(prior.center) or not len(prior.center):
            return ()
        share = np.atleast_2d((posterior_sd / prior.coef_sd) ** 2).max(axis=0)
        heavy = [
            name for name, part in zip(self.design_.names, share, strict=True) if part > NOTABLE_PRIOR_SHARE
        ]
        note = (
            f"The data say little about the coefficient of {listing(heavy, 5)}: the prior supplies up to "
            f"{min(share.max(), 1):.0%} of the estimate. Constant, collinear or separating columns do this."
        )
        return (note,) if heavy else ()
