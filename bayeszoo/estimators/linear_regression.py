"""Linear regression: y ~ Normal(intercept + x . coef, sigma^2), under a normal-inverse-gamma prior."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from bayeszoo.analytic import linear_regression
from bayeszoo.analytic.linear_regression import Posterior
from bayeszoo.core import design, options
from bayeszoo.core.errors import InputError
from bayeszoo.core.linear_regression import Prior, factorise, make_prior
from bayeszoo.core.options import Seed, interval_levels, seed_from
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.supervised import Table
from bayeszoo.core.threads import serial_blas
from bayeszoo.core.trace import Sampling, Trace, require_draws
from bayeszoo.estimators import inputs
from bayeszoo.estimators.base import Description, Example
from bayeszoo.estimators.design.totals import FactorTotals
from bayeszoo.estimators.rows import Encoded

if TYPE_CHECKING:
    import pymc as pm


class LinearRegression(RegressorMixin, FactorTotals):
    """Predict a number: y ~ Normal(intercept + x . coef, sd = sigma), with `coef` (p,) in the data's units.

    formula: such as "log(y) ~ a * b + C(g, Treatment('x'))". Without one every column is used, and a text or
        categorical one gets a coefficient for each level after its first.
    noise_variance: a known sigma^2. Then there is no variable `sigma`.
    prior: None for a weak prior scaled from the data; "evidence" for the scale with the highest evidence;
        "flat" for least squares; or a dict with any of coef_mean, coef_variance (a number, p numbers or a
        matrix), intercept_mean, intercept_variance, and the shape and scale of sigma^2's inverse-gamma. With
        unknown noise those variances are multiples of sigma^2. An infinite variance is flat.
    """

    def __init__(
        self,
        noise_variance: float | None = None,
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
        self.noise_variance, self.fit_intercept, self.formula = noise_variance, fit_intercept, formula
        self.prior, self.missing = prior, missing
        self.method, self.draws, self.tune, self.chains = method, draws, tune, chains
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """X is (n, p), with numbers, text or categories, and y is (n,)."""
        return self._fit(X=X, y=y, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one `fit`, except that a formula keeps the first call's levels and state."""
        return self._partial_fit(X=X, y=y, sample_weight=sample_weight)

    @staticmethod
    def _example() -> Example:
        from sklearn.datasets import load_diabetes

        diabetes = load_diabetes(as_frame=True, scaled=False)
        return Example(
            "How do age, body mass, blood pressure and triglycerides foretell a year's progress of diabetes?",
            "Efron, Hastie, Johnstone and Tibshirani (2004), as bundled with scikit-learn",
            {"X": diabetes.data[["age", "bmi", "bp", "s5"]], "y": diabetes.target.rename("progress")},
        )

    # The twins.

    def _make_prior(self) -> Prior:
        self._require_data(self.tally_.rows)
        self._set_design(self.tally_.statistics.mean[len(self.schema_.places["numbers"]) : -1])
        noise = self.noise_variance
        noise = None if noise is None else float(options.positive("noise_variance", noise))
        prior = make_prior(self.prior, self._factor, self._intercept, noise, self._derived)
        if not prior.proper:
            with self._naming_columns():
                factorise(self._factor, prior)
        return prior

    def _variables(self) -> dict[str, tuple[str, ...]]:
        return self._coefficient_dims() | ({"sigma": ()} if self.prior_.noise_variance is None else {})

    def _solve(self) -> Posterior:
        return linear_regression.posterior(self._factor, self.prior_)

    def _reference(self) -> Reference:
        return linear_regression.reference(self.solution_)

    def _run_sampler(self, sampling: Sampling) -> Trace:
        from bayeszoo.models import linear_regression, nuts

        return nuts.sample(linear_regression.target(self.prior_, self._factor), sampling)

    def _pymc_model(self, rows: Encoded) -> "pm.Model":
        from bayeszoo.models import linear_regression

        return linear_regression.model(
            self.prior_, self.design_.matrix(rows.given), rows.y, self._pymc_rows(rows)
        )

    # Results.

    @cached_property
    def _closed_form(self) -> Posterior:
        """The exact posterior, which a sampled fit needs only for its mode, its notes and leave-one-out."""
        with serial_blas():
            return self._solve() if self.solution_ is None else self.solution_

    def _fitted(self) -> Posterior:
        """The posterior in closed form or, for a sampled fit, the one that fits the draws best."""
        check_is_fitted(self)
        if self.trace_ is None:
            return self.solution_
        center, draws = self._factor.mean[:-1] * self._intercept, self._with_coef(self._posterior_draws())
        with serial_blas():
            return linear_regression.matched(draws, center, self.prior_.noise_variance)

    @property
    def coef_(self) -> Array:
        """The posterior mean of the coefficients, (p,)."""
        return linear_regression.location(self._fitted())["coef"]

    @property
    def intercept_(self) -> float:
        """The posterior mean of the intercept; 0 without one."""
        return float(linear_regression.location(self._fitted()).get("intercept", 0.0))

    @property
    def spread_(self) -> Array:
        """The sd (p,) of each column of the design."""
        return self._factor.spread(True)[:-1]

    @property
    def posterior_(self) -> Any:
        """The intercept and coefficients as one frozen `multivariate_t`, or `multivariate_normal` for known noise."""
        return linear_regression.joint(self._exact("posterior_"))

    def _log_evidence(self) -> float:
        if self.solution_.log_evidence is None:
            raise AttributeError("An improper prior has no evidence: use the default prior.")
        return self.solution_.log_evidence

    def _point_estimates(self) -> tuple[Draws, Draws]:
        with serial_blas():
            mle = linear_regression.maximum_likelihood(self._factor, self.prior_)
        return mle, linear_regression.mode(self._closed_form)

    def _describe(self) -> Description:
        prior, fit = self.prior_, self._closed_form
        known = prior.noise_variance is not None
        if known:
            noise = f"sigma^2 = {prior.noise_variance:.4g}, known"
        elif prior.scale > 0:
            noise = f"sigma^2 ~ InverseGamma(shape = {prior.shape:.4g}, scale = {prior.scale:.4g})"
        else:
            noise = f"sigma^2 has the improper density (sigma^2)^{-prior.shape - 1:g}"
        sd = design.norms(fit.factor.T)[int(fit.intercept) :] * (np.sqrt(fit.noise) if known else 1.0)
        notes = self._prior_notes(prior.coefficients, sd)
        if not known and self._factor.count <= len(fit.mean):
            notes += (
                "With no more rows than coefficients, sigma rests on the prior, and intervals may be too narrow.",
            )
        model = (
            f"y ~ Normal({'intercept + ' * fit.intercept}x . coef, sd = sigma)",
            *filter(None, [self.formula]),
        )
        lines = *self._prior_in_words(prior.coefficients, "" if known else "sigma * "), noise
        return Description(self._data_in_words(), model, lines, notes + self._baseline_notes())

    # New rows.

    def _moments(self, fit: Posterior, table: Table, noise: bool = True) -> Array:
        """The Student-t location and scale (n, 2) of new rows, or without `noise` of their expectations."""
        X, coef = self.design_.matrix(table), fit.mean[int(fit.intercept) :]
        variance = fit.noise * (noise + linear_regression.leverage(fit, X))
        variance += self.design_.unknown_variance(table, coef)
        return np.column_stack([linear_regression.expected(fit, X), np.sqrt(variance)])

    def predictive(self, X: Any, noise: bool = True) -> Any:
        """Each new row's y as a frozen SciPy Student-t, or normal; without `noise`, the regression line's value."""
        fit = self._fitted()
        return linear_regression.student(
            fit.dof, *self._each_block(X, lambda t: self._moments(fit, t, noise)).T
        )

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean (n,) of each row's y. `return_std` adds the predictive sd, which includes the noise."""
        fit = self._fitted()
        if not return_std:
            return self._each_block(X, partial(self._line, linear_regression.location(fit)))
        widening = linear_regression.student(fit.dof, 0.0, 1.0).std() if fit.dof > 2 else np.inf
        return tuple(self._each_block(X, lambda table: self._moments(fit, table) * [1.0, widening]).T)

    def predict_interval(self, X: Any, ci_prob: float = 0.89, noise: bool = True) -> tuple[Array, Array]:
        """The ends (n,) of each new row's equal-tailed interval; without `noise`, of the regression line's."""
        fit = self._fitted()
        quantiles = linear_regression.student(fit.dof, 0.0, 1.0).ppf(interval_levels(ci_prob))
        mixing = np.array([np.ones(2), quantiles])
        low, high = self._each_block(X, lambda table: self._moments(fit, table, noise) @ mixing).T
        return low, high

    def sample(self, X: Any, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Joint posterior predictive draws of y, (n_samples, n)."""
        check_is_fitted(self)
        rng = np.random.default_rng(seed_from(self.random_state if random_state is None else random_state))
        require_draws(size := options.whole("n_samples", n_samples), len(self._batch_of({"X": X})))
        draws = self._posterior_draws(size, rng)
        means = self._each_block(X, lambda table: self._line(draws, table).T).T
        return rng.normal(means, self._sigma(draws))

    def _sigma(self, draws: Draws) -> Array:
        return draws["sigma"][:, None] if "sigma" in draws else np.sqrt(self.prior_.noise_variance)

    def _log_likelihood(self, draws: Draws, rows: Encoded) -> Array:
        return stats.norm.logpdf(rows.y, self._line(draws, rows.given), self._sigma(draws))

    def _simulate(self, draws: Draws, rows: Encoded, rng: np.random.Generator) -> Array:
        return rng.normal(self._line(draws, rows.given), self._sigma(draws))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R^2 of `predict`, on the scale of the formula's left side if there is one."""
        truth, predicted, weight = self._scored(X, y, sample_weight)
        return float(r2_score(inputs.real(truth, "y"), predicted, sample_weight=weight))

    def log_predictive(self, X: Any, y: Any = None) -> Array:
        """The log posterior predictive density (n,) of each row's y."""
        rows, fit = self._new_rows({"X": X, "y": y}), self._fitted()
        moments = self._each_rows(rows, lambda part: self._moments(fit, part.given))
        return linear_regression.student(fit.dof, *moments.T).logpdf(rows.y)

    def leave_one_out(self, *args: Any, **kwargs: Any) -> Array:
        """The exact log density (n,) of each row's y given all the others, under `prior_`.

        A loaded or updated model needs `fit`'s arguments again. Of a weighted row, one copy is left out.
        """
        return self._exact_leave_one_out(self._fitted_rows(*args, **kwargs))

    def _exact_leave_one_out(self, rows: Encoded) -> Array:
        if np.any(rows.weight < 1):
            raise InputError("To leave out one copy of a row, each sample_weight must be 0, or 1 or more.")
        fit = self._closed_form
        return self._each_rows(
            rows, lambda part: linear_regression.leave_one_out(fit, self.design_.matrix(part.given), part.y)
        )

    def _predictions(self, X: Any) -> pd.DataFrame:
        (mean, sd), (lower, upper) = self.predict(X, return_std=True), self.predict_interval(X)
        # A formula's left side, such as log(y), gives the scale of all four.
        name = f"expected {self.formula_.transformed_response}".strip() if self.formula_ else "expected"
        return pd.DataFrame({name: mean, "sd": sd, "lower": lower, "upper": upper})
