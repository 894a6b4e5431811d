"""The tables of a Bayesian network, learned from rows of data.

    each row of each table ~ Dirichlet(a),   x_v | parents ~ Categorical(table_v[parents])

Complete data multiply into prod table_v[j, k]^(c_vjk), so the rows of the tables stay independent, each with
the posterior Dirichlet(a + c), and the evidence is the product of their Beta-function ratios.

With gaps, EM replaces c by its expectation given the observed cells, from the junction tree, and then sets each
row in proportion to c + b. This never lowers ln P(observed | tables) + sum b ln(tables). b = 0 gives maximum
likelihood and b = a - 1 the posterior mode. b = a gives the mode in log-odds, which for complete data is the
posterior mean and never puts a probability at 0; that is the default estimate.
"""

import numpy as np
from scipy.special import xlogy

from bayeszoo.analytic import dirichlet_multinomial
from bayeszoo.analytic.network.inference import JunctionTree
from bayeszoo.core import em
from bayeszoo.core.counts import Counts, Dirichlet
from bayeszoo.core.network.cases import Cases, count_families
from bayeszoo.core.network.field import Field
from bayeszoo.core.records import Array

_EXPECTED_ITERATIONS = 20


def log_evidence(field: Field, prior: Array, counts: Array) -> float:
    """ln P(complete rows), with the tables integrated out. Both arrays are laid out like the field's values."""
    pairs = zip(field.split(prior), field.split(counts), strict=True)
    return sum(dirichlet_multinomial.log_evidence(Dirichlet(a), Counts(c)) for a, c in pairs)


def draw(field: Field, concentration: Array, rng: np.random.Generator, size: int) -> Array:
    """Independent draws of all tables, (size, values)."""
    tables = [dirichlet_multinomial.draw(Dirichlet(a), rng, size) for a in field.split(concentration)]
    return np.concatenate([table.reshape(size, -1) for table in tables], axis=1)


def shares(field: Field, amounts: Array) -> Array:
    """Tables in proportion to the amounts. A row without any is NaN."""
    with np.errstate(invalid="ignore"):
        return amounts / field.row_sums(amounts)


class Expectation:
    """EM on one set of cases, whose junction trees are planned once for all climbs."""

    def __init__(self, field: Field, cases: Cases, max_bytes: float) -> None:
        self.field, self.cases, self.tree = field, cases, JunctionTree(field, max_bytes)
        self.batch = self.tree.batch(cases.gaps, range(len(field.cards)), passes=_EXPECTED_ITERATIONS)

    def __call__(self, values: Array) -> tuple[float, Array]:
        """ln P(observed cells | tables), and the expected counts."""
        cases = self.cases
        logs, counts = self.tree.expected_counts(self.batch, values, cases.gaps, cases.weight)
        return float(np.sum(logs * cases.weight) + xlogy(cases.counts, values).sum()), counts + cases.counts

    def starts(self, prior: Array, restarts: int, rng: np.random.Generator) -> list[Array]:
        """One start from the families that are seen whole or, with hidden variables, several random ones."""
        seen = prior + self.cases.counts + count_families(self.field, self.cases.gaps, self.cases.weight)
        if not self.cases.hidden:
            return [shares(self.field, seen)]
        return list(draw(self.field, seen + 1, rng, restarts))

    def climb(self, bonus: Array, start: Array, max_iter: int, tol: float) -> em.Climb[Array, Array]:
        """Climb with b = `bonus`. `tol` is in units of the log-likelihood. The statistics are expected counts."""

        def expect(values: Array) -> tuple[float, Array]:
            log_likelihood, counts = self(values)
            return log_likelihood + float(xlogy(bonus, np.where(values > 0, values, 1)).sum()), counts

        def maximise(counts: Array) -> Array:
            values = shares(self.field, np.maximum(counts + bonus, 0))
            return np.where(np.isnan(values), start, values)

        return em.climb(expect, maximise, start, max_iter=max_iter, tol=tol, description="EM")
