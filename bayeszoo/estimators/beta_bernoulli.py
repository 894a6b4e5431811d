"""A proportion: p ~ Beta(alpha, beta), successes ~ Binomial(trials, p)."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import xlog1py, xlogy

from bayeszoo.analytic import beta_bernoulli, dirichlet_multinomial
from bayeszoo.analytic.beta_binomial import beta_binomial
from bayeszoo.analytic.decision import BETA, Arms
from bayeszoo.core import options
from bayeszoo.core.counts import Counts, Dirichlet, count_labels, count_table, log_orderings
from bayeszoo.core.errors import InputError, listing, nearest
from bayeszoo.core.fingerprint import fingerprint
from bayeszoo.core.options import Seed
from bayeszoo.core.pooling import SPREAD_SCALE, Totals
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators import inputs, labels
from bayeszoo.estimators.base import Description, Example
from bayeszoo.estimators.grouped import group_count, in_words
from bayeszoo.estimators.inputs import Batch, as_label, refuse
from bayeszoo.estimators.labels import Coords, Labels
from bayeszoo.estimators.pooling import PoolingEstimator, poolable
from bayeszoo.estimators.rows import Encoded

if TYPE_CHECKING:
    import pymc as pm

_MEANINGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "success"), 1.0),
    **dict.fromkeys(("0", "false", "f", "no", "n", "failure"), 0.0),
}


def _table(rows: Encoded) -> Array:
    """(successes, failures) of each row."""
    return np.column_stack([rows.y, rows.sizes - rows.y])


@poolable
class BetaBernoulli(PoolingEstimator):
    """The probability `p` of a success, under a Beta(alpha, beta) prior; one for each group if there are any.

    `success` is the label that counts as one. It is needed unless the outcomes are 0/1, true/false or yes/no.
    `alpha` and `beta` are numbers (default 1), or have one value for each group in the order of `coords_["group"]`.

    With `pool=True` the groups share a prior that is learnt from them. `alpha` and `beta` then describe its mean,
    `population_mean`, and by default follow how rare the outcome is. Its `population_spread`, about the sd of the
    groups' log-odds, is HalfNormal(spread_scale).
    """

    _size = "trials"
    _prior_options = ("alpha", "beta")

    def __init__(
        self,
        alpha: float | None = None,
        beta: float | None = None,
        success: Any = None,
        pool: bool = False,
        *,
        spread_scale: float = SPREAD_SCALE,
        missing: str = "error",
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        random_state: Seed = None,
    ) -> None:
        self.alpha, self.beta, self.success, self.missing = alpha, beta, success, missing
        self.pool, self.spread_scale = pool, spread_scale
        self.method, self.draws, self.tune, self.chains = method, draws, tune, chains
        self.random_state = random_state

    def fit(self, y: Any, trials: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        """y (n,) holds one outcome a row or, with `trials`, the number of successes."""
        return self._fit(y=y, trials=trials, groups=groups, sample_weight=sample_weight)

    @staticmethod
    def _example() -> Example:
        table = pd.DataFrame(
            {
                "department": list("ABCDEF"),
                "admitted": [601, 370, 322, 269, 147, 46],
                "applied": [933, 585, 918, 792, 584, 714],
            }
        )
        return Example(
            "What share of applicants did Berkeley's six largest departments admit in 1973?",
            "Bickel, Hammel and O'Connell (1975), Science 187",
            {"y": table["admitted"], "trials": table["applied"], "groups": table["department"]},
        )

    def _read_outcome(self, batch: Batch, size: Array | None, known: Coords) -> tuple[Array, Coords]:
        column = batch.column("y")
        if size is not None:
            if self.success is not None:
                raise InputError("With trials, y counts the successes, so leave out success.")
            successes = inputs.counts(column, "y")
            refuse(column, successes > size, "y", "successes cannot exceed that row's trials")
            return successes, {}
        if self.success is not None:
            codes, seen = labels.encode(column, "y")
            seen_here = tuple(seen[code] for code in np.flatnonzero(np.bincount(codes)))
            self._require_two(labels.union(known.get("outcome", ()), seen_here))
            outcome = np.array([self._is_success(label) for label in seen], dtype=float)[codes]
            return outcome, {"outcome": seen_here}
        if column.dtype.kind in "biuf":
            outcome = inputs.real(column, "y")
            rule = "an outcome is 0 or 1. Give trials if these are counts, or success if they are two labels"
            refuse(column, (outcome != 0) & (outcome != 1), "y", rule)
            return outcome, {}
        codes, seen = labels.encode(column, "y")
        outcome = np.array([_MEANINGS.get(str(label).strip().casefold(), np.nan) for label in seen])[codes]
        rule = f"that says neither yes nor no. Keep to two labels, and name one with success. Found: {listing(seen)}"
        refuse(column, np.isnan(outcome), "y", rule)
        return outcome, {}

    def _is_success(self, label: Any) -> bool:
        success = as_label(self.success)
        return bool(label == success or str(label) == str(success))

    def _require_two(self, seen: Labels) -> None:
        if len(seen) > 2:
            raise InputError(
                f"y must have at most two labels, but it has {listing(seen)}. Use DirichletMultinomial for more."
            )
        lookalike = any(str(label).casefold() == str(self.success).casefold() for label in seen)
        if (len(seen) == 2 or lookalike) and not any(map(self._is_success, seen)):
            raise InputError(
                f"success is {self.success!r}, which y does not hold. {nearest(self.success, seen)}"
            )

    def _statistics(self, rows: Encoded) -> Counts:
        if rows.given is None:
            return count_labels(
                (rows.y == 0).astype(np.intp), 2, rows.group, group_count(rows.coords), rows.weight
            )
        return count_table(_table(rows), rows.group, group_count(rows.coords), rows.weight)

    def _fingerprint(self, rows: Encoded) -> float:
        return fingerprint(rows.y + rows.sizes * np.pi, rows.weight)

    def _infer(self, trace: Trace | None = None) -> None:
        # Each part of the rows may have had two labels of its own.
        self._require_two(self.coords_.get("outcome", ()))
        super()._infer(trace)

    def _make_prior(self) -> Dirichlet:
        shape = (group_count(self.coords_),)
        given = {"alpha": self.alpha, "beta": self.beta}
        counts = [
            options.positive(name, 1 if value is None else value, shape) for name, value in given.items()
        ]
        return Dirichlet(np.column_stack(counts))

    def _variables(self) -> dict[str, tuple[str, ...]]:
        return {"p": self._dims()}

    def _outcome_labels(self, rows: Encoded) -> Labels:
        if rows.given is not None:
            return ()
        return ("no", "yes") if self.success is None else (f"not {self.success}", self.success)

    def _solve(self) -> Dirichlet:
        return dirichlet_multinomial.update(self.prior_, self.tally_.statistics)

    def _reference(self) -> Reference:
        return beta_bernoulli.reference(self.solution_)

    def _run_sampler(self, sampling: Sampling) -> Trace:
        from bayeszoo.models import beta_bernoulli, nuts

        return nuts.sample(beta_bernoulli.target(self.prior_, self.tally_.statistics), sampling)

    def _pymc_model(self, rows: Encoded) -> "pm.Model":
        from bayeszoo.models import beta_bernoulli

        return beta_bernoulli.model(self.prior_, rows.y, rows.given, self._pymc_rows(rows))

    def _frozen(self, solution: Dirichlet) -> Any:
        return stats.beta(*solution.concentration.T.reshape(2, *self._layout.shape("p")))

    def _arms(self, part: int) -> Arms:
        return Arms.conjugate(BETA, *self.solution_.concentration.T)

    def _totals(self) -> Totals:
        (successes, failures), constant = self.tally_.statistics.counts.T, self.tally_.statistics.log_constant
        return Totals(True, successes, failures, constant)

    def _log_evidence(self) -> float:
        return dirichlet_multinomial.log_evidence(self.prior_, self.tally_.statistics)

    def _point_estimates(self) -> tuple[Draws, Draws]:
        best = dirichlet_multinomial.maximum_likelihood(self.tally_.statistics)
        return {"p": best[:, 0]}, {"p": dirichlet_multinomial.mode(self._solve())[:, 0]}

    def _log_likelihood(self, draws: Draws, rows: Encoded) -> Array:
        p = self._by_group(draws["p"])[:, rows.group]
        return log_orderings(_table(rows)) + xlogy(rows.y, p) + xlog1py(rows.sizes - rows.y, -p)

    def _simulate(self, draws: Draws, rows: Encoded, rng: np.random.Generator) -> Array:
        return rng.binomial(rows.sizes.astype(np.int64), self._by_group(draws["p"])[:, rows.group])

    def _predictive(self, rows: Encoded) -> Any:
        return beta_binomial(rows.sizes, *self.solution_.concentration[rows.group].T)

    def _log_predictive(self, rows: Encoded) -> Array:
        return dirichlet_multinomial.log_predictive(self.solution_, _table(rows), rows.group)

    def predict_proba(self, groups: Any = None) -> Array:
        """The probabilities of a failure and of a success in one new trial, shaped (row, 2)."""
        success = self.predict(groups)
        return np.column_stack([1 - success, success])

    def _group_sizes(self) -> Array:
        return self.tally_.statistics.counts.sum(axis=1)

    def _prior_share(self) -> Draws:
        prior, posterior = self.prior_.concentration, self._solve().concentration
        return {"p": np.maximum(prior[:, 0] / posterior[:, 0], prior.sum(axis=1) / posterior.sum(axis=1))}

    def _describe(self) -> Description:
        alpha, beta = map(in_words, self.prior_.concentration.T)
        outcome = "successes" if self.success is None else f"count of {self.success!r}"
        return self._description(
            (f"{outcome} ~ Binomial(trials, p)",), (f"p ~ Beta(alpha = {alpha}, beta = {beta})",)
        )
