"""Learning a Bayesian network's tables from rows: the hooks that the shared fitting code calls."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeszoo.analytic import dirichlet_multinomial
from bayeszoo.analytic.network import learning
from bayeszoo.analytic.network.inference import JunctionTree, simulate
from bayeszoo.core import em, options
from bayeszoo.core.counts import Dirichlet
from bayeszoo.core.errors import InputError, listing
from bayeszoo.core.network import hidden
from bayeszoo.core.network.cases import Cases
from bayeszoo.core.network.field import FREE
from bayeszoo.core.network.named import Network
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators.base import Description
from bayeszoo.estimators.network import building
from bayeszoo.estimators.network.columns import dimension, safe_name
from bayeszoo.estimators.network.reading import TableReader
from bayeszoo.estimators.rows import Encoded

if TYPE_CHECKING:
    import pymc as pm


#: How far, in posterior sds, EM's estimate may lie from the sampler's mean: it is a mode, of a skewed posterior.
GAPS_TOLERANCE, HIDDEN_TOLERANCE = 0.5, 1.0


class TableLearner(TableReader):
    """`prior_` and `solution_` are Dirichlets laid out like the values of `network_`, which fixes the shapes."""

    concentration: Any
    equivalent_sample_size: float | None
    n_init: int
    max_iter: int
    tol: float

    network_: Network

    def _max_bytes(self) -> float:
        raise NotImplementedError

    def _template(self) -> Array | None:
        """The given tables, which start EM and name the hidden states."""
        return building.directed(self.edges, self.tables, self.states).field.values if self.tables else None

    @property
    def _cases(self) -> Cases:
        cases: Cases = self.tally_.statistics
        return cases

    def _make_prior(self) -> Dirichlet:
        for node in self.coords_["node"]:
            if not self.coords_[dimension(node)]:
                raise InputError(
                    f"The column {node!r} holds no value. Declare its states, as in states={{{node!r}: 2}}."
                )
        network = self._skeleton(self.coords_)
        if "network_" in vars(self) and network.field.scopes != self.network_.field.scopes:
            raise InputError(
                "The edges have changed since the fit, whose counts do not serve them. Call fit."
            )
        self.network_, prior = network, np.empty(len(network.field.values))
        given = self.concentration
        by_node = (
            {network.numbers[node]: a for node, a in given.items()} if isinstance(given, Mapping) else {}
        )
        for v, (node, table) in enumerate(zip(network.states, network.field.split(prior), strict=True)):
            default = 1.0 if isinstance(given, Mapping) else given
            if self.equivalent_sample_size is not None:
                default = options.positive("equivalent_sample_size", self.equivalent_sample_size) / table.size
            table[...] = options.positive(
                f"concentration (for {node!r})", by_node.get(v, default), table.shape
            )
        return Dirichlet(prior)

    def _variables(self) -> dict[str, tuple[str, ...]]:
        network = self.network_
        families = zip(network.states, network.field.scopes, strict=True)
        return {safe_name(node): tuple(map(dimension, network.states_of(scope))) for node, scope in families}

    def _by_table(self, values: Array) -> Draws:
        return dict(zip(self._layout.variables, self.network_.field.split(values), strict=True))

    def _sampler(self) -> str:
        """The sampler that suits the data."""
        return "gibbs" if len(self._cases.gaps) else "nuts"

    def _infer(self, trace: Trace | None = None) -> None:
        if self.method == "auto" and len(self._cases.gaps):
            self.method_ = "gibbs"
        super()._infer(trace)

    def _climb(self, bonus: Array, starts: list[Array]) -> list[Any]:
        """EM from each start, best first."""
        max_iter, tol = options.whole("max_iter", self.max_iter), float(options.positive("tol", self.tol))
        climbs = [self._expectation.climb(bonus, start, max_iter, tol) for start in starts]
        return sorted(climbs, key=lambda climb: -climb.objective)

    @cached_property
    def _expectation(self) -> learning.Expectation:
        return learning.Expectation(self.network_.field, self._cases, self._max_bytes())

    def _solve(self) -> Dirichlet:
        """The posterior. With gaps it stands at EM's expected counts, as if they had been observed."""
        prior, field = self.prior_.concentration, self.network_.field
        if not len(self._cases.gaps):
            return Dirichlet(prior + self._cases.counts)
        rng, template = np.random.default_rng(self.seed_), self._template()
        starts = self._expectation.starts(prior, options.whole("n_init", self.n_init), rng)
        if template is not None and self._cases.hidden:
            starts[0] = 0.99 * template + 0.01 * starts[0]  # EM could never leave a zero.
        best = self._climb(prior, starts)[0]
        self.n_iter_, self.objective_history_ = best.iterations, best.history
        if not best.converged:
            self.doubts_ += (em.unfinished(best.iterations),)
        if template is None:
            return Dirichlet(prior + best.statistics)
        return Dirichlet(hidden.align(field, self._cases.hidden, prior + best.statistics, template))

    def _reference(self) -> Reference:
        field, concentration = self.network_.field, self.solution_.concentration
        exact = Reference(
            {
                name: dirichlet_multinomial.marginals(Dirichlet(a))
                for name, a in self._by_table(concentration).items()
            },
            lambda rng, size: self._by_table(learning.draw(field, concentration, rng, size)),
        )
        if not len(self._cases.gaps):
            return exact
        return replace(
            exact,
            kind="the posterior at EM's expected counts",
            tolerance=HIDDEN_TOLERANCE if self._cases.hidden else GAPS_TOLERANCE,
            doubts=self.doubts_,
        )

    def _run_sampler(self, sampling: Sampling) -> Trace:
        from bayeszoo.models.network import tables

        field, prior, cases = self.network_.field, self.prior_.concentration, self._cases
        if self.method_ == "gibbs":
            draws = tables.sample(field, prior, cases, sampling)
            return Trace(self._by_table(hidden.align(field, cases.hidden, draws, self._template())))
        if len(cases.gaps):
            raise InputError("NUTS cannot sample missing cells. Use method='gibbs', or 'analytic' for EM.")
        from bayeszoo.models import nuts

        sampling.require_room(len(prior))
        parts = tables.targets(field, prior, cases.counts, list(self._layout.variables))
        return nuts.sample_parts(parts, sampling)

    def _mean_values(self) -> Array:
        field = self.network_.field
        means = (
            self.solution_.concentration if self.trace_ is None else self._layout.flat(self._posterior_mean())
        )
        return learning.shares(field, means)

    def _point_estimates(self) -> tuple[Draws, Draws]:
        field, estimates = self.network_.field, []
        for bonus in (np.zeros(len(field.values)), self.prior_.concentration - 1):
            counts = (
                self._climb(bonus, [self._mean_values()])[0].statistics
                if len(self._cases.gaps)
                else self._cases.counts
            )
            estimates.append(self._by_table(learning.shares(field, np.maximum(counts + bonus, 0))))
        return estimates[0], estimates[1]

    def _exact(self, attribute: str) -> Any:
        if self.__sklearn_is_fitted__() and len(self._cases.gaps):
            raise AttributeError(f"With missing cells or hidden nodes there is no exact {attribute}")
        return super()._exact(attribute)

    def _log_evidence(self) -> float:
        return learning.log_evidence(self.network_.field, self.prior_.concentration, self._cases.counts)

    def _flat(self, draws: Draws) -> Array:
        return self._layout.flat(draws, (len(next(iter(draws.values()))),))

    def _log_likelihood(self, draws: Draws, rows: Encoded) -> Array:
        field, values, states = self.network_.field, self._flat(draws), np.ascontiguousarray(rows.y)
        if (states == FREE).any():
            tree = JunctionTree(field, self._max_bytes())
            return np.array([tree.joint((), states, values=one[None])[1] for one in values])
        with np.errstate(divide="ignore"):
            logs = np.log(values)
        return sum(logs[:, entries] for entries in field.entries(states).T)  # type: ignore[return-value]

    def _simulate(self, draws: Draws, rows: Encoded, rng: np.random.Generator) -> Array:
        states = simulate(self.network_.field, len(rows), rng, self._flat(draws)).reshape(-1, *rows.y.shape)
        return np.where(rows.y == FREE, FREE, states)

    def _observed(self, rows: Encoded) -> tuple[str, tuple[str, ...]]:
        return "X", ("node",)

    def _pymc_model(self, rows: Encoded) -> "pm.Model":
        from bayeszoo.models.network import tables

        y, weight, gappy = rows.y, rows.weight, (rows.y == FREE).any(axis=1)
        if gappy.any():
            y = np.concatenate([y[~gappy], tables.one_by_one(y[gappy], weight[gappy])])
            weight = np.r_[weight[~gappy], np.ones(len(y) - np.sum(~gappy))]
        field, variables = self.network_.field, self._variables()
        return tables.model(field, self.prior_.concentration, y, weight, variables, self._layout.dimensions)

    def _describe(self) -> Description:
        network, prior, notes = self.network_, self.prior_.concentration, []
        families: list[list[Hashable]] = [list(network.states_of(scope)) for scope in network.field.scopes]
        model = [
            f"{node} ~ Categorical(table[{', '.join(map(str, parents))}])".replace("[]", "")
            for *parents, node in families[:12]
        ]
        if unseen := [network.variables[v] for v in self._cases.hidden]:
            notes.append(f"No row observes {listing(unseen)}, so the order of those states is arbitrary.")
        if len(self._cases.gaps):
            notes.append(
                f"{self._cases.weight.sum():,.0f} rows have gaps, which are taken as missing at random."
            )
            if self.trace_ is None:
                notes.append("EM's intervals treat the expected counts as observed, so they are too narrow.")
        low, high = prior.min(), prior.max()
        return Description(
            self._data_in_words(),
            (*model, *[f"and {len(families) - 12} more nodes"] * (len(families) > 12)),
            (f"each row of each table ~ Dirichlet({low:.3g}{f' to {high:.3g}' * (high > low).item()})",),
            tuple(notes),
        )
