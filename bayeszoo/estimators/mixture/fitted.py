"""What a fitted mixture offers, whichever twin fitted it: its parameters, its modes and its predictions."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayeszoo.analytic import mixture
from bayeszoo.core import interrupts, options
from bayeszoo.core.errors import DataWarning, InputError, listing, warn
from bayeszoo.core.gaussian import from_blocks, to_blocks
from bayeszoo.core.mixture import predictive
from bayeszoo.core.mixture.parameters import as_components, count_parameters
from bayeszoo.core.mixture.rows import as_rows, informative, tally
from bayeszoo.core.mixture.sweep import Components, Rows
from bayeszoo.core.options import Seed, interval_columns, interval_levels, seed_from
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.trace import Trace
from bayeszoo.estimators.rows import Encoded, RowEstimator

#: Predictions average over this many evenly spaced draws, which leaves an error of 5% of a posterior sd.
PREDICTIVE_DRAWS = 400


class FittedMixture(RowEstimator):
    """The results of `GaussianMixture`, apart from how they are reached."""

    _total_weight: float

    # Modes.

    def _mode_draws(self, mode: int | None) -> Draws:
        """The draws (draw, ...) of one mode, or of all. For an EM fit, its estimate as the only draw."""
        check_is_fitted(self)
        if self.trace_ is None:
            return {name: values[None] for name, values in self.solution_.estimate.items()}
        if mode is None or not self.trace_.stats["mode"].any():
            return self._posterior_draws()
        return {name: values[self.trace_.stats["mode"] == mode] for name, values in self.trace_.draws.items()}

    @property
    def modes_(self) -> pd.DataFrame:
        """One row for each mode that the draws visit: its share of them, the chains that visit it, and its means.

        A share estimates the mode's probability only if every chain moves between the modes.
        """
        check_is_fitted(self)
        label = np.zeros((1, 1), dtype=int) if self.trace_ is None else self.trace_.stats["mode"]
        modes = pd.RangeIndex(label.max() + 1, name="mode")
        means = [self._layout.flat(_mean(self._mode_draws(mode))) for mode in modes]
        visits = {
            "share": [np.mean(label == mode) for mode in modes],
            "chains": [np.any(label == mode, axis=1).sum() for mode in modes],
        }
        return pd.concat(
            [pd.DataFrame(visits, modes), pd.DataFrame(means, modes, self._layout.quantities)], axis=1
        )

    def summary(self, ci_prob: float = 0.89, mode: int = 0) -> pd.DataFrame:
        """One unrounded row for each quantity: mean, sd, an equal-tailed interval and, if sampled, diagnostics.

        Draws from different modes are never averaged: `mode` picks a row of `modes_`, by default the most
        visited. The diagnostics always describe the whole run. An EM fit gives the conjugate posterior at its
        responsibilities, whose sds are too small where clusters overlap.
        """
        check_is_fitted(self)
        count = 1 if self.trace_ is None else self.trace_.stats["mode"].max() + 1
        if options.whole("mode", mode, least=0) >= count:
            raise InputError(f"mode must be below {count}, the number of modes found, but it is {mode}.")
        if count == 1:
            return super().summary(ci_prob)
        part: Any = object.__new__(type(self))
        vars(part).update(
            vars(self), trace_=Trace({name: v[None] for name, v in self._mode_draws(mode).items()})
        )
        return RowEstimator.summary(part, ci_prob)

    def _posterior_mean(self) -> Draws:
        return super()._posterior_mean() if self.trace_ is None else self._estimate

    # Parameters.

    def _is_valid(self, variables: Draws) -> bool:
        """Whether these are mixtures at all, which a user's own draws need not be."""
        if not all(np.isfinite(values).all() for values in variables.values()):
            return False
        try:
            np.linalg.cholesky(to_blocks(self.prior_.covariance_type, variables["cov"]))
        except np.linalg.LinAlgError:
            return False
        return bool(np.all(variables["weight"] >= 0))

    @cached_property
    def _estimate(self) -> Draws:
        return _mean(self._mode_draws(0))

    @property
    def weights_(self) -> Array:
        """(K,): EM's estimate, or the posterior mean."""
        return self._estimate["weight"]

    @property
    def means_(self) -> Array:
        """(K, D): EM's estimate, or the posterior mean."""
        return self._estimate["mu"]

    @property
    def covariances_(self) -> Array:
        """(K, D, D) if full, (D, D) if tied, (K, D) if diagonal, (K,) if spherical."""
        return self._estimate["cov"]

    @property
    def clusters_(self) -> pd.DataFrame:
        """One row for each cluster: the rows of the fit that its weight stands for, that weight, and its means."""
        sizes = {"rows": np.rint(self.weights_ * self._total_weight).astype(int), "weight": self.weights_}
        means = {
            f"mean {name}": mean for name, mean in zip(self.coords_["column"], self.means_.T, strict=True)
        }
        return pd.DataFrame(sizes | means).rename_axis("cluster")

    @property
    def precisions_(self) -> Array:
        """The inverses of `covariances_`, in the same shape."""
        cov, structure = self.covariances_, self.prior_.covariance_type
        return from_blocks(structure, np.linalg.inv(to_blocks(structure, cov)))

    @property
    def n_features_in_(self) -> int:
        """D, the number of columns."""
        return len(self.coords_["column"])

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters."""
        return count_parameters(self.prior_.covariance_type, self.prior_.size, self.n_features_in_)

    # EM's climb.

    def _em(self, name: str) -> mixture.Fit:
        if getattr(self, "solution_", None) is None:
            raise AttributeError(f"{name} exists only after a fit by EM. Use method='analytic'.")
        return self.solution_

    @property
    def history_(self) -> Array:
        """EM's objective at its start and after each iteration: the log-likelihood plus the log prior."""
        return self._em("history_").history

    @property
    def n_iter_(self) -> int:
        """The iterations of EM's final climb."""
        return len(self._em("n_iter_").history) - 1

    @property
    def log_likelihood_(self) -> float:
        """ln p(the rows of the fit) at EM's estimate."""
        return self._em("log_likelihood_").log_likelihood

    # Predictions.

    def _spaced_draws(self, mode: int | None) -> Draws:
        draws = self._mode_draws(mode)
        count = len(draws["weight"])
        chosen = np.linspace(0, count - 1, min(count, PREDICTIVE_DRAWS)).astype(int)
        return {name: values[chosen] for name, values in draws.items()}

    def _components(self, mode: int | None) -> Components:
        return as_components(self.prior_.covariance_type, self._spaced_draws(mode))

    def _rows_of(self, X: Any, sample_weight: Any = None) -> Rows:
        rows = self._new_rows({"X": X, "sample_weight": sample_weight})
        return as_rows(rows.y, rows.weight)

    def predict_proba(self, X: Any) -> Array:
        """Each row's cluster probabilities (n, K), from the cells that it has.

        They are averaged over the posterior's most visited mode; for an EM fit they are its responsibilities.
        """
        return predictive.responsibilities(self._rows_of(X), self._components(0))

    def predict(self, X: Any) -> Array:
        """Each row's most probable cluster, (n,). A row without any value gets the largest, with a warning."""
        rows = self._rows_of(X)
        _notice_blank(rows, "so the largest cluster is only a guess there")
        return predictive.most_probable(rows, self._components(0))

    @property
    def responsibilities_(self) -> Array:
        """`predict_proba` of the rows of the fit, computed on request."""
        rows = self._fitted_rows()
        return predictive.responsibilities(as_rows(rows.y), self._components(0))

    def score_samples(self, X: Any) -> Array:
        """ln of the predictive density of each row's seen cells, (n,); for an EM fit, at its estimate."""
        return predictive.log_predictive(self._rows_of(X), self._components(None))

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """The mean of `score_samples`."""
        rows = self._rows_of(X, sample_weight)
        if not rows.weights.any():
            raise InputError("X has no rows to score, or sample_weight is zero for all of them.")
        return float(
            np.average(predictive.log_predictive(rows, self._components(None)), weights=rows.weights)
        )

    def predictive_density(self, X: Any, ci_prob: float = 0.89) -> pd.DataFrame:
        """The density at each row: its posterior `mean`, and an equal-tailed band named as in `summary`.

        Leave a column NaN to get the density of the others. An EM fit has no band: both ends equal the mean.
        """
        levels = interval_levels(ci_prob)
        band = predictive.density_band(self._rows_of(X), self._components(None), levels)
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(band, index, ["mean", *interval_columns(ci_prob)])

    @interrupts.safely()
    def _deviance(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        rows = informative(self._rows_of(X, sample_weight))
        found = tally(rows, as_components(self.prior_.covariance_type, self._estimate))
        return -2 * found.log_likelihood, rows.weights.sum()

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """-2 ln p(X) + n_parameters_ ln n, at `weights_`, `means_` and `covariances_`. Lower is better."""
        deviance, count = self._deviance(X, sample_weight)
        return float(deviance + self.n_parameters_ * np.log(count))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """-2 ln p(X) + 2 n_parameters_, at `weights_`, `means_` and `covariances_`. Lower is better."""
        return self._deviance(X, sample_weight)[0] + 2 * self.n_parameters_

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> tuple[Array, Array]:
        """New rows (n, D) from the posterior predictive, or from EM's estimate, and their clusters (n,).

        The seed defaults to the model's `random_state`.
        """
        draws, size = self._components(None), options.whole("n_samples", n_samples)
        options.require_cells(size * self.n_features_in_, f"{size:,} new rows", "Ask for them in parts.")
        rng = np.random.default_rng(seed_from(self.random_state if random_state is None else random_state))
        counts = np.bincount(rng.integers(len(draws.weight), size=size), minlength=len(draws.weight))
        values, labels = predictive.simulate(draws, counts, rng)
        order = rng.permutation(size)
        return values[order], labels[order]

    def _predict_table(self, arguments: dict[str, Any], count: int) -> pd.DataFrame:
        if "X" not in arguments:
            raise InputError(f"The file needs the fit's columns: {listing(self.coords_['column'])}.")
        rows = self._rows_of(arguments["X"])
        blank = _notice_blank(rows, "so no cluster is given there")
        chance = predictive.responsibilities(rows, self._components(0))
        table = pd.DataFrame(chance).add_prefix("p_cluster_")
        table.insert(0, "cluster", pd.arrays.IntegerArray(chance.argmax(axis=1), blank))
        return table.assign(log_density=predictive.log_predictive(rows, self._components(None)))

    @interrupts.safely()
    def _log_likelihood(self, draws: Draws, rows: Encoded) -> Array:
        components = as_components(self.prior_.covariance_type, draws)
        return predictive.log_densities(as_rows(rows.y), components, slice(0, len(rows)))

    def _simulate(self, draws: Draws, rows: Encoded, rng: np.random.Generator) -> Array:
        components = as_components(self.prior_.covariance_type, draws)
        values = predictive.simulate(components, np.full(len(components.weight), len(rows)), rng)[0]
        return values.reshape(-1, *rows.y.shape)


def _notice_blank(rows: Rows, outcome: str) -> Array:
    """Which rows have no value at all. A warning counts them."""
    blank = np.zeros(len(rows.values), bool) if rows.gaps is None else rows.gaps.all(axis=1)
    if blank.any():
        warn(
            DataWarning(
                f"All the fit's columns are missing in {blank.sum():,} of {len(blank):,} rows, {outcome}."
            )
        )
    return blank


def _mean(draws: Draws) -> Draws:
    return {name: values.mean(axis=0) for name, values in draws.items()}
