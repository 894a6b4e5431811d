"""The `Gaussian` class."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import stats
from scipy.linalg import block_diag

from bayeszoo.analytic import gaussian
from bayeszoo.analytic.decision import Arms
from bayeszoo.core import gaussian as shared
from bayeszoo.core import options
from bayeszoo.core.errors import InputError, listing
from bayeszoo.core.fingerprint import fingerprint_of_columns
from bayeszoo.core.gaussian import GaussianPrior, Moments, has_correlations, to_blocks
from bayeszoo.core.gaussian.moments import of_columns
from bayeszoo.core.gaussian.rows import log_likelihood, members, simulate
from bayeszoo.core.matrices import diagonal
from bayeszoo.core.options import Seed
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.threads import serial_blas
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators import bare, inputs
from bayeszoo.estimators.base import Description, Example
from bayeszoo.estimators.gaussian.options import base_prior, chosen_prior, covariance_dims, prior_in_words
from bayeszoo.estimators.grouped import GroupedEstimator, group_count
from bayeszoo.estimators.inputs import Batch, as_label
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.statistics import Tally

if TYPE_CHECKING:
    import pymc as pm


def _spread_out(rows: Encoded) -> Encoded:
    """Put in place of each summary two weighted rows with the same statistics, and so the same likelihood."""
    if rows.given is None:
        return rows
    step = rows.given * np.sqrt(1 - 1 / np.maximum(rows.weight, 1))[:, None]
    y = np.concatenate([rows.y - step, rows.y + step])
    return Encoded(y, np.tile(rows.weight / 2, 2), rows.coords, np.tile(rows.group, 2))


def _single_values(rows: Encoded) -> Encoded:
    if rows.given is not None:
        raise InputError("This needs the single values, but with sd the rows are summaries of them.")
    return rows


class Gaussian(GroupedEstimator):
    """The mean `mu` (D,) and covariance `cov` of rows with D columns; one of each for each group if there are any.

    covariance_type: "full" (D, D), "diag" (D,), "spherical" (one variance), or "tied": full, shared by groups.
    variance: a known covariance, as a number, D variances or a matrix. Then only `mu` is inferred.
    prior: None for a weak prior in the data's units, which shrinks chance correlations; "flat"; or a dict with any
        of mean, kappa, nu and scale in cov ~ InverseWishart(nu, scale), mu ~ Normal(mean, cov / kappa).
    """

    _ignored = ("y",)
    _bare_arguments = ("X", "groups")

    def __init__(
        self,
        covariance_type: str = "full",
        *,
        variance: Any = None,
        prior: Any = None,
        missing: str = "error",
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        random_state: Seed = None,
    ) -> None:
        self.covariance_type, self.variance, self.prior = covariance_type, variance, prior
        self.missing = missing
        self.method, self.draws, self.tune, self.chains = method, draws, tune, chains
        self.random_state = random_state

    def fit(
        self, X: Any, y: None = None, groups: Any = None, sample_weight: Any = None, sd: Any = None
    ) -> Self:
        """X is (n, D), or (n,) for one column. y is ignored; it exists for scikit-learn's pipelines.

        With `sd`, shaped like X, each row sums up `sample_weight` values: X holds their mean, and `sd` their
        sample standard deviation, which divides by one less than their number.
        """
        return self._fit(X=X, groups=groups, sample_weight=sample_weight, sd=sd)

    @staticmethod
    def _example() -> Example:
        from sklearn.datasets import load_iris

        iris = load_iris(as_frame=True)
        return Example(
            "How large are the petals of three species of iris, and how do length and width go together?",
            "Anderson (1935) and Fisher (1936), as bundled with scikit-learn",
            {
                "X": iris.data.iloc[:, 2:].set_axis(["length", "width"], axis=1),
                "groups": iris.target.map(dict(enumerate(iris.target_names))).rename("species"),
            },
        )

    def _read_outcome(self, batch: Batch, size: Array | None, known: Coords) -> tuple[Array, Coords]:
        frame = batch.frame("X", known.get("column"))
        if not frame.shape[1]:
            raise InputError("X has no columns.")
        return inputs.real(frame, "X"), {"column": tuple(map(as_label, frame.columns))}

    def _read(self, batch: Batch, known: Coords) -> Encoded:
        rows = super()._read(batch, known)
        if "sd" not in batch:
            return rows
        if "sample_weight" not in batch:
            raise InputError("With sd, each row sums up several values. Give their number as sample_weight.")
        sd = inputs.amounts(batch.frame("sd"), "sd")
        if sd.shape != rows.y.shape:
            raise InputError(
                f"sd needs one column for each of X's {rows.y.shape[1]}, but it has {sd.shape[1]}."
            )
        if sd.shape[1] > 1 and has_correlations(self.covariance_type):
            raise InputError("sd says nothing of correlations. Use one column, or covariance_type='diag'.")
        return replace(rows, given=sd)

    def _new_rows(self, arguments: dict[str, Any]) -> Encoded:
        return _single_values(super()._new_rows(arguments))

    def _fitted_rows(self, *args: Any, **kwargs: Any) -> Encoded:
        return _single_values(super()._fitted_rows(*args, **kwargs))

    def _fingerprint(self, rows: Encoded) -> float:
        return super()._fingerprint(_spread_out(rows))

    def _statistics(self, rows: Encoded) -> Moments:
        rows = _spread_out(rows)
        full = has_correlations(
            options.one_of("covariance_type", self.covariance_type, shared.COVARIANCE_TYPES)
        )
        groups, columns = group_count(rows.coords), rows.y.shape[1]
        what = f"The covariances of {columns:,} columns in {groups:,} groups"
        options.require_cells(
            groups * columns ** (1 + full), what, "Use covariance_type='diag', or fewer groups."
        )
        if hasattr(self, "tally_") and full != (self.tally_.statistics.scatter.ndim == 3):
            raise InputError("covariance_type has changed since the earlier rows were added. Use fit.")
        return shared.statistics(rows.y, rows.group, groups, rows.weight, full)

    def _from_columns(self, columns: bare.Columns, length: int, before: Tally) -> Tally | None:
        values = tuple(columns["X"]) == before.coords["column"] and bare.floats(columns["X"].values())
        groups = bare.encode(*columns["groups"].values()) if "groups" in columns else (None, ())
        if not (values and groups):
            return None
        coords = before.coords | ({"group": groups[1]} if groups[1] else {})
        found = of_columns(values, None, before.statistics.scatter.ndim == 3, groups[0], group_count(coords))
        return Tally(found, coords, length, 0, fingerprint_of_columns(values)) if found.tame else None

    def _make_prior(self) -> GaussianPrior:
        return chosen_prior(
            self.prior, base_prior(self.prior)(self.tally_.statistics, self.covariance_type, self.variance)
        )

    def _variables(self) -> dict[str, tuple[str, ...]]:
        cov = {} if self.prior_.known else {"cov": covariance_dims(self.prior_.covariance_type, self._dims())}
        return {"mu": self._dims("column"), **cov}

    def _observed(self, rows: Encoded) -> tuple[str, tuple[str, ...]]:
        return "X", ("column",)

    def _solve(self) -> GaussianPrior:
        return gaussian.update(self.prior_, self.tally_.statistics)

    def _proper(self) -> GaussianPrior:
        if not self.solution_.is_proper:
            raise InputError(
                "Under prior='flat' this posterior is improper: a group has too few rows, or a column has no spread "
                "of its own. point_estimates() still works; for the rest, use the default prior."
            )
        return self.solution_

    def _reference(self) -> Reference:
        return gaussian.reference(self._proper())

    def _arms(self, part: int) -> Arms:
        posterior = self._proper()
        variance = np.broadcast_to(posterior.diagonals, posterior.mean.shape)[:, part] / posterior.kappa
        if posterior.known:
            return Arms.student(posterior.mean[:, part], np.sqrt(variance), np.inf)
        k = posterior.nu - posterior.width + 1
        return Arms.student(
            posterior.mean[:, part], np.sqrt(variance / k), k, posterior.covariance_type == "tied"
        )

    def _posterior_mean(self) -> Draws:
        if self.trace_ is None:
            return self._layout.shaped(gaussian.mean(self.solution_), ())
        return super()._posterior_mean()

    def _run_sampler(self, sampling: Sampling) -> Trace:
        from bayeszoo.models import gaussian, nuts

        return nuts.sample(gaussian.target(self.prior_, self.tally_.statistics), sampling)

    def _pymc_model(self, rows: Encoded) -> "pm.Model":
        from bayeszoo.models import gaussian

        rows = _spread_out(rows)
        return gaussian.model(self.prior_, rows.y, self._pymc_rows(rows))

    @property
    def posterior_(self) -> Any:
        """The updated hyperparameters: a record like `prior_`.

        Where SciPy has the distribution, it is frozen instead: without groups, `multivariate_normal` for a known
        variance, and `normal_inverse_gamma` over (mu, cov) for one column.
        """
        posterior = self._exact("posterior_")
        if "group" in self.coords_ or not posterior.is_proper:
            return posterior
        if posterior.known:
            cov = block_diag(
                *np.broadcast_to(
                    posterior.blocks[0], (posterior.mean.size // posterior.width, *posterior.blocks.shape[2:])
                )
            )
            return stats.multivariate_normal(
                posterior.mean[0],
                stats.Covariance.from_cholesky(np.linalg.cholesky(cov / posterior.kappa[0])),
            )
        if posterior.mean.size == 1:
            return stats.normal_inverse_gamma(
                posterior.mean.item(),
                posterior.kappa.item(),
                posterior.nu.item() / 2,
                posterior.scale.item() / 2,
            )
        return posterior

    @property
    def n_parameters_(self) -> int:
        """The free parameters. For one group: D (D + 3) / 2 if full, 2 D if diagonal, D + 1 if spherical."""
        return len(self._layout.distinct)

    @property
    def n_features_in_(self) -> int:
        """D, the number of columns."""
        return len(self.coords_["column"])

    @property
    def means_(self) -> Array:
        """The posterior mean of mu, (G, D); G is 1 without groups."""
        return self._posterior_mean()["mu"].reshape(self.prior_.mean.shape)

    @property
    def covariances_(self) -> Array:
        """The posterior mean of cov, in the shape that scikit-learn's GaussianMixture uses for G components."""
        return self._posterior_mean().get("cov", self.prior_.scale).reshape(self.prior_.scale.shape)

    def _log_evidence(self) -> float:
        return gaussian.log_evidence(self.prior_, self.tally_.statistics)

    def _point_estimates(self) -> tuple[Draws, Draws]:
        return gaussian.maximum_likelihood(self.prior_, self.tally_.statistics), gaussian.mode(self._solve())

    def _parameters(self, draws: Draws) -> tuple[Array, Array]:
        """mu (S, G, D), and the covariance as blocks."""
        cov = draws.get("cov", self.prior_.scale).reshape(-1, *self.prior_.scale.shape)
        return self._by_group(draws["mu"]), to_blocks(self.prior_.covariance_type, cov)

    def _log_likelihood(self, draws: Draws, rows: Encoded) -> Array:
        return log_likelihood(*self._parameters(draws), rows.y, rows.group)

    @cached_property
    def _matched_posterior(self) -> GaussianPrior:
        with serial_blas():
            return gaussian.matched(self.prior_, self._posterior_draws())

    def _score_rows(self, rows: Encoded) -> Array:
        return self._log_predictive(rows)

    def _simulate(self, draws: Draws, rows: Encoded, rng: np.random.Generator) -> Array:
        return simulate(*self._parameters(draws), rows.group, rng)

    def _predictive(self, rows: Encoded) -> Any:
        new = gaussian.predictive(self._proper())
        scale = np.linalg.norm(new.root, axis=-1).reshape(len(new.root), -1)
        return stats.t(new.freedom[rows.group, None], new.location[rows.group], scale[rows.group])

    def _log_predictive(self, rows: Encoded) -> Array:
        new = gaussian.predictive(self._proper() if self.trace_ is None else self._matched_posterior)
        result = np.empty(len(rows))
        for group, chosen in members(rows.group):
            result[chosen] = new.logpdf(rows.y[chosen], group)
        return result

    def _group_sizes(self) -> Array:
        return self.tally_.statistics.count

    def _prior_share(self) -> Draws:
        prior, posterior = self.prior_, self._solve()
        with np.errstate(invalid="ignore"):
            variance = diagonal(prior.blocks) / diagonal(posterior.blocks)
            return {
                "mu": np.broadcast_to((prior.kappa / posterior.kappa)[:, None], prior.mean.shape),
                "cov": variance[..., None] * np.eye(prior.width),
            }

    def _describe(self) -> Description:
        flat = self.tally_.statistics.squares.sum(axis=0) == 0
        still = [column for column, is_flat in zip(self.coords_["column"], flat, strict=True) if is_flat]
        notes = [f"There is no spread in column {listing(still)}, so its variance is the prior's fallback."]
        return self._description(
            (f"x ~ Normal(mu, cov), with {self.prior_.covariance_type} covariance",),
            prior_in_words(self.prior_),
            *(notes if still and self.prior is None and not self.prior_.known else []),
        )
