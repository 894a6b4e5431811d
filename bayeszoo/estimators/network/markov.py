"""A Markov random field: P(x) = prod_f factor_f[x_f] / Z."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations, product
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from bayeszoo.analytic.network.inference import JunctionTree
from bayeszoo.core.diagnostics import Diagnostics
from bayeszoo.core.factor import Factor
from bayeszoo.core.network.named import Network
from bayeszoo.core.options import Seed
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Reference
from bayeszoo.core.trace import Sampling, Trace
from bayeszoo.estimators.base import Description, Estimator, Example
from bayeszoo.estimators.network import building, sampled
from bayeszoo.estimators.network.columns import dimension, safe_name
from bayeszoo.estimators.network.queries import Queries
from bayeszoo.estimators.network.question import Findings, Question

if TYPE_CHECKING:
    import networkx as nx
    import pymc as pm


# Past this R-hat the chains are in different modes, and a check does not try a longer run.
_STUCK = 1.5


class MarkovRandomField(Queries, Estimator):
    """Discrete variables whose joint probability is proportional to a product of non-negative tables.

    factors: a list of `Factor`s or of (variables, values) pairs, or a dictionary {variables: values}. The values
        have one axis for each variable; without labels, the states are 0, 1, ...
    block_size: the most variables that the sampler redraws together. By default a third of them, from 3 to 12.
    max_memory: the GB that an exact query may take. A larger one is refused before it starts.
    method: "gibbs" makes the queries sample, by default with 16 chains of 1,000 draws.

    Queries need no fit, and take their own evidence.
    """

    question_: Question

    _transient: ClassVar[tuple[str, ...]] = ("_compiled",)

    def __init__(
        self,
        factors: Any = None,
        *,
        block_size: int | None = None,
        max_memory: float = 4.0,
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.factors, self.block_size, self.max_memory = factors, block_size, max_memory
        self.method, self.draws, self.tune = method, draws, tune
        self.chains, self.random_state = chains, random_state

    def fit(self, evidence: Findings = None, soft: Findings = None) -> Self:
        """Find the posterior of the nodes given some evidence, for `summary`, `idata_` and `bz.check`.

        Each node is a variable with a 0 or 1 for each of its states, so a state's mean is its probability.
        """
        return self._fit(evidence=evidence, soft=soft)

    def summary(self, ci_prob: float = 0.89) -> pd.DataFrame:
        """A row for each state of each node, whose mean is its probability given the fit's evidence, if any."""
        return Estimator.summary(self if self.__sklearn_is_fitted__() else clone(self).fit(), ci_prob)

    def log_partition(self, evidence: Findings = None, *, soft: Findings = None) -> float:
        """ln Z: the logarithm of the product's sum over all joint states that agree with the evidence."""
        return self._log_total(evidence, soft)

    def to_pymc(self, evidence: Findings = None, soft: Findings = None) -> "pm.Model":
        """A Categorical for each node and a potential for the factors. Its logp is ln of their product."""
        return self._node_model(evidence, soft, None)

    def to_networkx(self) -> "nx.Graph":
        """The undirected graph in which the variables of each factor are neighbours."""
        import networkx as nx

        network, graph = self._current().network, nx.Graph()
        graph.add_nodes_from(network.states)
        for scope in network.field.scopes:
            graph.add_edges_from(combinations(network.states_of(scope), 2))
        return graph

    @staticmethod
    def _example() -> Example:
        spins, bond = ("down", "up"), np.exp(0.3 * np.array([[1, -1], [-1, 1]]))
        sites = [(f"{row}{column}", row, column) for row, column in product("abcde", range(1, 6))]
        pairs = [
            (a, b)
            for (a, r, c), (b, s, d) in combinations(sites, 2)
            if abs(ord(r) - ord(s)) + abs(c - d) == 1
        ]
        return Example(
            "How far does a pinned corner pull its neighbours in a 5 x 5 magnet?",
            "The model of Lenz (1920) and Ising (1925), with coupling 0.3",
            {"evidence": {"a1": "up"}},
            {"factors": [Factor({a: spins, b: spins}, bond) for a, b in pairs]},
        )

    def _sources(self) -> tuple[Any, ...]:
        return (self.factors,)

    def _build(self) -> Network:
        return building.undirected(self.factors)

    def _as_field(self, do: Findings = None) -> "MarkovRandomField":
        """An unfitted copy, after any intervention."""
        return clone(self).set_params(factors=self._pose(None, None, do)[0].network) if do else clone(self)

    def _sampling(self) -> Sampling:
        return replace(self._sampler_settings(0)[0], seed=self.seed_)

    def _ingest(self, arguments: dict[str, Any]) -> None:
        self.question_, _ = self._pose(arguments.get("evidence"), arguments.get("soft"), None)
        self.coords_ = {dimension(node): labels for node, labels in self.question_.network.states.items()}
        self.prior_ = None

    def _variables(self) -> dict[str, tuple[str, ...]]:
        return {safe_name(node): (dimension(node),) for node in self.question_.network.states}

    @cached_property
    def _tree(self) -> JunctionTree:
        return JunctionTree(self.question_.network.field, self._max_bytes())

    def _by_node(self, values: Array) -> Draws:
        """Split a last axis that runs over every state of every variable."""
        parts = np.split(values, self.question_.network.field.first_state[1:-1], axis=-1)
        return dict(zip(self._variables(), parts, strict=True))

    def _indicators(self, states: Array) -> Draws:
        cards = zip(self._variables(), self.question_.network.field.cards, strict=True)
        return {
            name: (states[..., v, None] == np.arange(card)).view(np.int8)
            for v, (name, card) in enumerate(cards)
        }

    def _states(self) -> Array:
        """A sampled fit's joint states, (chain, draw, variables)."""
        assert self.trace_ is not None
        return np.stack([self.trace_.draws[name].argmax(axis=-1) for name in self._variables()], axis=-1)

    def _solve(self) -> Array:
        with self.question_.explaining():
            return self._tree.marginals(self.question_.evidence, self.question_.soft)

    def _reference(self) -> Reference:
        question = self.question_
        return Reference(
            {name: stats.bernoulli(p) for name, p in self._by_node(self.solution_).items()},
            lambda rng, size: self._indicators(self._tree.draw(question.evidence, question.soft, size, rng)),
            "the exact posterior, from a junction tree",
        )

    def _run_sampler(self, sampling: Sampling) -> Trace:
        sampling.require_room(self.question_.network.field.first_state[-1])
        return Trace(self._indicators(sampled.run(self.question_, sampling, self._sampler_settings(0)[1])))

    def _keep(self, trace: Trace) -> None:
        """Ranks and tails add nothing to the mean of a 0 or 1, so one effective sample size serves for all."""
        self.trace_, network = trace, self.question_.network
        shares, found = sampled.state_mixing(network, states := self._states())
        self.diagnostics_ = Diagnostics(
            np.sqrt(shares * (1 - shares) / found.ess), found.ess, found.ess, found.r_hat
        )
        self.doubts_ += sampled.doubts(network, states.shape, shares, found)
        if np.any(found.r_hat > _STUCK):
            self.trace_ = replace(trace, doubts=self.doubts_)

    def _point_estimates(self) -> tuple[Draws, Draws]:
        """Nothing is estimated from data, so there is no maximum likelihood. The mode is the best joint state."""
        with self.question_.explaining():
            mode = self._indicators(self._tree.explain(self.question_.evidence, self.question_.soft))
        return {name: np.full(values.shape, np.nan) for name, values in mode.items()}, mode

    def _describe(self) -> Description:
        field = self.question_.network.field
        model = (
            "P(x) = product of P(node | its parents)"
            if field.directed
            else "P(x) = product of the factors / Z"
        )
        return Description(
            f"{len(field.cards):,} variables and {len(field.scopes):,} tables, "
            f"given {self.question_.in_words() or 'no evidence'}",
            (model,),
            ("none: the tables are given",),
        )
