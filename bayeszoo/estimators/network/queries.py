"""The questions that both kinds of network answer, exactly or, with method="gibbs", by sampling."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayeszoo.analytic.network.inference import simulate
from bayeszoo.analytic.network.running import TooLarge
from bayeszoo.core import options
from bayeszoo.core.errors import InputError
from bayeszoo.core.factor import Factor, require_table_room
from bayeszoo.core.network.named import Network, one_or_several
from bayeszoo.core.options import Seed, seed_from
from bayeszoo.core.records import Array
from bayeszoo.core.trace import Sampling
from bayeszoo.estimators.inputs import Batch, as_label
from bayeszoo.estimators.layout import as_index
from bayeszoo.estimators.network import columns, sampled
from bayeszoo.estimators.network.current import CurrentNetwork
from bayeszoo.estimators.network.question import Findings, Question
from bayeszoo.estimators.network.structure import Structure

if TYPE_CHECKING:
    import pymc as pm


class Queries(CurrentNetwork, Structure):
    """Arguments that the queries share:

    evidence: {variable: state}. States match by name, so True is "True" and never state number 1.
    soft: {variable: weights}, the likelihood of an uncertain finding under each state, as a list or by state.
    do: {variable: state}, set by intervention, which cuts the variable off from its parents.
    """

    method: str
    draws: int | None
    tune: int | None
    chains: int | None
    random_state: Seed
    block_size: int | None

    _methods: ClassVar[tuple[str, ...]] = ("auto", "analytic", "gibbs")

    def _samples(self) -> bool:
        return options.one_of("method", self.method, self._methods) == "gibbs"

    def _sampler_settings(self, random_state: Seed = None) -> tuple[Sampling, int | None]:
        sampling = Sampling(
            sampled.DRAWS if self.draws is None else options.whole("draws", self.draws),
            sampled.TUNE if self.tune is None else options.whole("tune", self.tune, least=0),
            sampled.CHAINS if self.chains is None else options.whole("chains", self.chains),
            seed_from(self.random_state if random_state is None else random_state),
        )
        return sampling, None if self.block_size is None else options.whole("block_size", self.block_size)

    @property
    def states_(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """Each variable's states, in the order of its tables' axes."""
        return dict(self._current().network.states)

    def marginals(
        self, evidence: Findings = None, *, soft: Findings = None, do: Findings = None
    ) -> dict[Hashable, dict[Hashable, float]]:
        """Every variable's posterior, as {variable: {state: probability}}, from one pass."""
        question, tree = self._pose(evidence, soft, do)
        if self._samples():
            return question.network.by_state(sampled.draws(question, *self._sampler_settings())[1])
        with question.explaining():
            return question.network.by_state(tree.marginals(question.evidence, question.soft))

    @staticmethod
    def _kept(network: Network, variables: Any) -> list[int]:
        keep = [network.numbers[variable] for variable in one_or_several(variables, network.numbers)]
        if not keep or len(set(keep)) < len(keep):
            raise InputError(f"Name one variable, or several different ones, not {variables!r}.")
        return keep

    def _sampled_joint(self, question: Question, keep: list[int]) -> Array:
        shape = [question.network.field.cards[v] for v in keep]
        require_table_room("The answer", shape)
        states, _ = sampled.draws(question, *self._sampler_settings())
        cells = np.ravel_multi_index(tuple(states[:, keep].T), shape)
        return np.bincount(cells, minlength=np.prod(shape)).reshape(shape) / len(states)

    def _joint(self, variables: Any, *asked: Findings) -> tuple[Network, list[int], Array]:
        question, tree = self._pose(*asked)
        keep = self._kept(question.network, variables)
        if self._samples():
            return question.network, keep, self._sampled_joint(question, keep)
        table, log_total = tree.joint(keep, question.evidence[None], question.soft)
        if log_total[0] == -np.inf:
            raise question.impossible()
        return question.network, keep, table[0]

    def query(
        self, variables: Any, evidence: Findings = None, *, soft: Findings = None, do: Findings = None
    ) -> pd.Series:
        """The posterior of one variable, indexed by state, or the joint posterior of a list, with a level each."""
        network, keep, table = self._joint(variables, evidence, soft, do)
        return pd.Series(table.ravel(), columns.joint_index(network, keep), name="probability", copy=False)

    def joint(
        self, variables: Any, evidence: Findings = None, *, soft: Findings = None, do: Findings = None
    ) -> Factor:
        """The answer of `query` as a Factor, to multiply, condition, or take an expectation under."""
        network, keep, table = self._joint(variables, evidence, soft, do)
        return Factor(network.states_of(keep), table)

    def _log_total(self, evidence: Findings, soft: Findings = None, do: Findings = None) -> float:
        question, tree = self._pose(evidence, soft, do)
        if self._samples():
            return sampled.log_total(question, *self._sampler_settings()) + question.log_scale
        return float(tree.joint((), question.evidence[None], question.soft)[1][0]) + question.log_scale

    def _log_normaliser(self) -> float:
        if self._current().network.field.directed:
            return 0.0
        if (total := self._log_total(None)) == -np.inf:
            raise self._pose(None, None, None)[0].impossible()
        return total

    def log_probability(
        self, evidence: Findings = None, *, soft: Findings = None, do: Findings = None
    ) -> float:
        """ln P(evidence), which is -inf if it is impossible. The sampler estimates it by annealing."""
        return self._log_total(evidence, soft, do) - self._log_normaliser()

    def most_probable(
        self, evidence: Findings = None, *, soft: Findings = None, do: Findings = None
    ) -> dict[Hashable, Hashable]:
        """The jointly most probable state of all variables, the observed ones included.

        It can differ from each variable's own best state. The sampler returns the best that it finds.
        """
        question, tree = self._pose(evidence, soft, do)
        if self._samples():
            return question.network.decode(sampled.best(question, *self._sampler_settings()))
        with question.explaining():
            return question.network.decode(tree.explain(question.evidence, question.soft))

    def sample(
        self,
        n_samples: int = 1,
        evidence: Findings = None,
        *,
        soft: Findings = None,
        do: Findings = None,
        random_state: Seed = None,
    ) -> pd.DataFrame:
        """Joint states, a column for each variable: independent and exact, or spread over the sampler's chains."""
        question, tree = self._pose(evidence, soft, do)
        network, size = question.network, options.whole("n_samples", n_samples, least=0)
        options.require_cells(size * len(network.states), f"{size:,} rows", "Draw them in parts.")
        sampling, block_size = self._sampler_settings(random_state)
        rng = np.random.default_rng(sampling.seed)
        if network.field.directed and not question.in_words():
            return columns.as_frame(network, simulate(network.field, size, rng))
        if self._samples():
            length = max(sampling.draws, -(-size // sampling.chains))
            states, _ = sampled.draws(question, replace(sampling, draws=length), block_size)
            return columns.as_frame(network, states[rng.choice(len(states), size, replace=False)])
        with question.explaining():
            return columns.as_frame(network, tree.draw(question.evidence, question.soft, size, rng))

    def _frame(self, X: Any) -> pd.DataFrame:
        batch = Batch.of({"X": X})
        labelled = isinstance(X, pd.DataFrame | pd.Series | dict) or hasattr(X, "to_pandas")
        return batch.frame("X", None if labelled else self._current().network.variables)

    def predict_proba(self, X: Any, target: Hashable) -> pd.DataFrame:
        """P(target | row) for each row of evidence: X's index, and a column for each state of the target.

        Gaps and absent columns are unobserved, and the target's own column is ignored. This is exact wherever
        that fits in memory; beyond that, method="gibbs" samples each distinct row.
        """
        question, tree = self._pose(None, None, None)
        network, frame = question.network, self._frame(X)
        v = network.numbers[target]
        rows = columns.evidence_rows(network, frame, skipped=v)
        try:
            table, logs = tree.joint([v], rows)
        except TooLarge:
            if not self._samples():
                raise
            distinct, which = np.unique(rows, axis=0, return_inverse=True)
            table = np.array(
                [self._sampled_joint(Question(network, row, question.soft), [v]) for row in distinct]
            )
            table, logs = table[which], np.zeros(0)
        for row in np.flatnonzero(logs == -np.inf)[:1]:
            raise Question(network, rows[row], question.soft).impossible(
                f" in row {as_label(frame.index[row])!r}"
            )
        return pd.DataFrame(table, frame.index, columns.joint_index(network, [v]), copy=False)

    def predict(self, X: Any, target: Hashable) -> Array:
        """The target's most probable state for each row of evidence, (n,)."""
        table = self.predict_proba(X, target)
        return as_index(tuple(table.columns)).to_numpy()[table.to_numpy().argmax(axis=1)]

    def score_samples(self, X: Any) -> Array:
        """ln P(row) for each row, (n,), exactly, with its gaps summed out."""
        question, tree = self._pose(None, None, None)
        rows = columns.evidence_rows(question.network, self._frame(X))
        logs = tree.joint((), rows)[1]
        return logs if tree.field.directed else logs - tree.joint((), question.evidence[None])[1]

    def score(self, X: Any, y: None = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def _node_model(self, evidence: Findings, soft: Findings, do: Findings) -> "pm.Model":
        from bayeszoo.models.network import queries

        question, _ = self._pose(evidence, soft, do)
        return queries.model(
            sampled.as_query(question, None), list(map(columns.safe_name, question.network.states))
        )

    def gibbs_step(
        self, model: "pm.Model", evidence: Findings = None, *, soft: Findings = None, do: Findings = None
    ) -> Any:
        """The blocked Gibbs step for the model that `to_pymc` gave for the same evidence.

        Pass it to `pm.sample` as `step`, and its `starts(chains, rng)` as `initvals`.
        """
        from bayeszoo.models.network.queries import BlockGibbs

        question, _ = self._pose(evidence, soft, do)
        query = sampled.as_query(question, self._sampler_settings()[1])
        nodes = [model[columns.safe_name(question.network.variables[v])] for v in query.free]
        return BlockGibbs(nodes, query, model=model)
