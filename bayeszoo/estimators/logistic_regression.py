"""Logistic regression: y ~ Categorical(softmax(intercept + coef @ x)), under a normal prior."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.utils.validation import check_is_fitted

from bayeszoo.analytic import importance, logistic_regression
from bayeszoo.core.errors import InputError
from bayeszoo.core.logistic_regression import Cases, Problem, make_prior, problem
from bayeszoo.core.options import Seed
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.supervised import Table, count_levels
from bayeszoo.core.threads import serial_blas
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators.base import Description, Example
from bayeszoo.estimators.design.base import Regression
from bayeszoo.estimators.design.matrix import require_width
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.supervised.classifier import Classifier

if TYPE_CHECKING:
    import pymc as pm

#: The most numbers in a design matrix, of which a fit holds up to three copies: 1.6 GB each.
MAX_DESIGN_SIZE = 200_000_000


class LogisticRegression(Regression, Classifier):
    """Predict a class: the second one's log-odds are intercept + x . coef, with `coef` (p,) in the data's units.

    With K > 2 classes, `intercept` is (K,) and `coef` (K, p), and they sum to zero over the classes.

    formula: such as "y ~ a * b + C(g, Treatment('x'))". Without one every column is used, and a text or
        categorical one gets a coefficient for each level after its first.
    prior: None for Normal(0, sd 2.5) on the effect of one sd of each column (half the range of a two-valued
        one) and on the log-odds at the columns' means; "flat"; or a dict with any of coef_mean, coef_variance
        (a number, p numbers or a matrix), intercept_mean and intercept_variance.
    method: "auto" is NUTS. "analytic" is Laplace's approximation corrected by importance sampling; then
        `k_hat_` and `ess_` say how well that worked.
    """

    center_: Array
    spread_: Array
    estimates_: tuple[Draws, Draws] | None

    _problem: Problem
    _transient: ClassVar[tuple[str, ...]] = ("_batch", "_problem")

    def __init__(
        self,
        fit_intercept: bool = True,
        *,
        formula: str | None = None,
        prior: Any = None,
        missing: str = "error",
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        random_state: Seed = None,
    ) -> None:
        self.fit_intercept, self.formula, self.prior, self.missing = fit_intercept, formula, prior, missing
        self.method, self.draws, self.tune, self.chains = method, draws, tune, chains
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """X is (n, p), with numbers, text or categories, and y holds each row's class, (n,)."""
        return self._fit(X=X, y=y, sample_weight=sample_weight)

    @staticmethod
    def _example() -> Example:
        from sklearn.datasets import load_breast_cancer

        tumours = load_breast_cancer(as_frame=True)
        return Example(
            "How do the size and texture of cell nuclei tell a malignant breast tumour from a benign one?",
            "Street, Wolberg and Mangasarian (1993), as bundled with scikit-learn",
            {
                "X": tumours.data[["mean radius", "mean texture"]].set_axis(["radius", "texture"], axis=1),
                "y": tumours.target.map(dict(enumerate(tumours.target_names))).rename("diagnosis"),
            },
        )

    # Reading.

    def _take_rows(self, arguments: dict[str, Any]) -> None:
        rows = self._read_all(arguments)
        self._require_data(len(rows))
        if len(self.coords_["class"]) < 2:
            raise InputError(
                f"y has only one class, {self.coords_['class'][0]!r}, and at least two are needed."
            )
        table, seen = rows.given, self.coords_
        require_width(table.numbers.shape[1], self.schema_, seen)
        levels = sum(len(labels) for dim, labels in seen.items() if dim != "class")
        if (size := len(rows) * (table.numbers.shape[1] + levels)) > MAX_DESIGN_SIZE:
            raise InputError(
                f"The design would have {size:,} numbers, and the limit is {MAX_DESIGN_SIZE:,}. "
                "Use fewer rows or columns."
            )
        totals = count_levels(table.codes, levels, np.zeros_like(rows.y), 1, rows.weight)[0]
        self._set_design(totals / rows.weight.sum())
        if not totals.all():
            kept = (np.cumsum(totals > 0) - 1).astype(np.int32)
            rows = replace(rows, given=replace(table, codes=kept[table.codes]))
        cases = self._cases(rows)
        self.prior_ = make_prior(self.prior, cases, self._intercept, self._derived)
        with self._naming_columns():
            self._problem = problem(cases, self.prior_)
        self.center_, self.estimates_ = self._problem.center, None
        self.spread_ = cases.factor.spread(True)
        if not self.prior_.proper:
            logistic_regression.mode(self._problem)  # Refuses separated classes.

    def _cases(self, rows: Encoded) -> Cases:
        return Cases(self.design_.matrix(rows.given), rows.y, rows.weight, len(self.coords_["class"]))

    # The twins.

    def _variables(self) -> dict[str, tuple[str, ...]]:
        return self._coefficient_dims(*(["class"] if len(self.coords_["class"]) > 2 else []))

    def _solve(self) -> importance.Sample:
        weighted = logistic_regression.posterior(self._problem, np.random.default_rng([self.seed_, 2]))
        self.doubts_ += importance.doubts(weighted)
        return weighted

    def _reference(self) -> Reference:
        return importance.reference(self.solution_)

    def _run_sampler(self, sampling: Sampling) -> Trace:
        from bayeszoo.models import logistic_regression, nuts

        return nuts.sample(logistic_regression.target(self._problem), sampling)

    def _pymc_model(self, rows: Encoded) -> "pm.Model":
        from bayeszoo.models import logistic_regression

        return logistic_regression.model(self.prior_, self._cases(rows), self._pymc_rows(rows))

    # Results.

    @property
    def coef_(self) -> Array:
        """The posterior mean of the coefficients: (1, p) for two classes, else (K, p)."""
        check_is_fitted(self)
        return np.atleast_2d(self._with_coef(self._posterior_mean())["coef"])

    @property
    def intercept_(self) -> Array:
        """The posterior mean of the intercept, (1,) or (K,); zeros without one."""
        return np.atleast_1d(self._posterior_mean().get("intercept", np.zeros(len(self.coef_))))

    def _weighted(self, attribute: str) -> importance.Sample:
        check_is_fitted(self)
        if self.solution_ is None:
            raise AttributeError(f"Only a fit with method='analytic' has {attribute}.")
        return self.solution_

    @property
    def k_hat_(self) -> float:
        """The Pareto shape of the importance weights. Above 0.7 the reference is unreliable."""
        return self._weighted("k_hat_").k_hat

    @property
    def ess_(self) -> float:
        """The effective sample size behind the reference's least precise mean or variance."""
        return self._weighted("ess_").ess

    @cached_property
    def _modes(self) -> tuple[Draws, Draws]:
        whitened = self._problem
        with serial_blas():
            mle, mode = (
                logistic_regression.maximum_likelihood(whitened),
                logistic_regression.mode(whitened)[0],
            )
        return whitened.variables(mle), whitened.variables(mode)

    def _point_estimates(self) -> tuple[Draws, Draws]:
        return self.estimates_ or self._modes

    def __getstate__(self) -> dict[str, Any]:
        # The point estimates need the rows, which are not stored.
        return super().__getstate__() | (
            {"estimates_": self._point_estimates()} if "_problem" in vars(self) else {}
        )

    def _describe(self) -> Description:
        classes, line = self.coords_["class"], f"{'intercept + ' * self.prior_.intercept}coef . x"
        if len(classes) == 2:
            model = f"P(y = {classes[1]!r}, not {classes[0]!r}) = logistic({line})"
        else:
            model = f"y ~ Categorical(softmax({line})), with coefficients that sum to zero over {len(classes)} classes"
        sd = self._with_coef(self._posterior_draws())["coef"].std(axis=0)
        # Summing to zero leaves each class's coefficient (K - 1) / K of the prior's variance.
        notes = self._prior_notes(
            self.prior_, sd if len(classes) == 2 else sd / np.sqrt(1 - 1 / len(classes))
        )
        notes += self._baseline_notes()
        lines = model, *filter(None, [self.formula])
        return Description(self._data_in_words(), lines, self._prior_in_words(self.prior_), notes)

    # New rows.

    def _row_width(self) -> int:
        classes = len(self.coords_["class"])
        return classes * (classes + super()._row_width())

    def _scorer(self) -> Callable[[Table], Array]:
        if self.trace_ is None:
            draws = self.solution_.take(slice(None, None, 2))
            mean = {name: marginals.mean() for name, marginals in self.solution_.marginals.items()}
        else:
            draws, mean = self._with_coef(self._posterior_draws()), self._with_coef(self._posterior_mean())
        predictive = logistic_regression.Predictive(draws, self.center_, mean)
        return lambda table: predictive.log_probabilities(self.design_.matrix(table))

    def _class_logits(self, draws: Draws, table: Table) -> Array:
        logits = self._line(draws, table)
        return logits if logits.ndim == 3 else np.stack([np.zeros_like(logits), logits], axis=1)

    def _log_likelihood(self, draws: Draws, rows: Encoded) -> Array:
        return log_softmax(self._class_logits(draws, rows.given), axis=1)[:, rows.y, np.arange(len(rows))]

    def log_predictive(self, X: Any, y: Any = None) -> Array:
        """The log posterior predictive probability (n,) of each row's class."""
        return self._own_scores(self._new_rows({"X": X, "y": y}))
