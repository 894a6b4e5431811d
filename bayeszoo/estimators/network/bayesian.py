"""A Bayesian network: x_v | parents ~ Categorical(table_v[parents]), each row of a table ~ Dirichlet(a)."""

from collections.abc import Hashable, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from bayeszoo.core.errors import InputError
from bayeszoo.core.factor import Factor
from bayeszoo.core.network.named import Network
from bayeszoo.core.options import Seed, interval_columns, interval_levels
from bayeszoo.core.threads import blocks
from bayeszoo.estimators.base import Example
from bayeszoo.estimators.network import building, columns, cycles
from bayeszoo.estimators.network.learning import TableLearner
from bayeszoo.estimators.network.markov import MarkovRandomField
from bayeszoo.estimators.network.queries import Queries
from bayeszoo.estimators.network.question import Findings, findings
from bayeszoo.io import network as files
from bayeszoo.io.atomic import PathLike

if TYPE_CHECKING:
    import networkx as nx
    import pymc as pm


def is_evidence(X: Any) -> bool:
    """Whether a first argument is absent or holds one state for each variable, rather than rows."""
    if isinstance(X, pd.Series):
        return X.index.inferred_type == "string"
    return X is None or (isinstance(X, Mapping) and not any(np.ndim(value) for value in X.values()))


class BayesianNetwork(Queries, TableLearner):
    """Discrete variables, each with a table of probabilities given its parents. Given tables need no fit.

    edges: (parent, child) pairs, a NetworkX DiGraph, or text like "a -> b -> c, d -> c".
    tables: for each node, an array with an axis for each parent, in the order of `edges`, and a last one for the
        node; a dictionary from parent states to rows, as in {("yes", "no"): [0.9, 0.1]}; a `Factor`; or a
        DataFrame or Series, whose named levels are matched to the variables.
    states: for each node, its states or their number. Where absent or None, they come from its table or its column.
        A node with states and no column is hidden.
    concentration: the Dirichlet prior's count for every entry, or {node: a number or an array like its table}.
    equivalent_sample_size: instead spreads this many prior rows evenly over each table (BDeu), which gives
        the same evidence to structures that state the same independences.
    n_init, max_iter, tol: EM's restarts for hidden nodes, its most iterations, and the gain in the
        log-likelihood below which it stops.
    block_size, max_memory: as for `MarkovRandomField`.
    method: for `fit`, "analytic" (exact, or EM with gaps), "nuts" or "gibbs"; "auto" is exact for complete rows
        and Gibbs with gaps. Only "gibbs" also makes the queries sample.
    chains: by default 4 for tables and 16 for queries.

    After a fit, queries use the tables' posterior mean, which for complete rows is the posterior predictive.
    """

    _transient: ClassVar[tuple[str, ...]] = ("_batch", "_compiled")
    _methods: ClassVar[tuple[str, ...]] = ("auto", "analytic", "nuts", "gibbs")

    def __init__(
        self,
        edges: Any = None,
        tables: Any = None,
        states: Any = None,
        *,
        concentration: Any = 1.0,
        equivalent_sample_size: float | None = None,
        n_init: int = 8,
        max_iter: int = 1000,
        tol: float = 1e-3,
        block_size: int | None = None,
        max_memory: float = 4.0,
        method: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.edges, self.tables, self.states = edges, tables, states
        self.concentration, self.equivalent_sample_size = concentration, equivalent_sample_size
        self.n_init, self.max_iter, self.tol = n_init, max_iter, tol
        self.block_size, self.max_memory = block_size, max_memory
        self.method, self.draws, self.tune = method, draws, tune
        self.chains, self.random_state = chains, random_state

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Learn every table from a frame of labels with a column for each node. Gaps are missing at random.

        A column that no edge names becomes a node of its own, unless `tables` fixes the nodes.
        """
        return self._fit(X=X, sample_weight=sample_weight)

    @staticmethod
    def _example() -> Example:
        counts = [512, 313, 89, 19, 353, 207, 17, 8, 120, 205, 202, 391]
        counts += [138, 279, 131, 244, 53, 138, 94, 299, 22, 351, 24, 317]
        cells = list(product("ABCDEF", ("male", "female"), ("yes", "no")))
        frame = pd.DataFrame(cells, columns=["department", "gender", "admitted"])
        return Example(
            "Did Berkeley admit fewer women in 1973, or did they apply to harder departments?",
            "Bickel, Hammel and O'Connell (1975), Sex bias in graduate admissions",
            {"X": frame.loc[frame.index.repeat(counts)].reset_index(drop=True)},
            {"edges": [("gender", "department"), ("department", "admitted"), ("gender", "admitted")]},
        )

    def _sources(self) -> tuple[Any, ...]:
        if self.__sklearn_is_fitted__():
            return self.solution_, self.trace_
        return self.edges, self.tables, self.states

    def _build(self) -> Network:
        if self.__sklearn_is_fitted__():
            return self.network_.with_values(self._mean_values())
        return building.directed(self.edges, self.tables, self.states)

    @property
    def tables_(self) -> dict[Hashable, Factor]:
        """Each node's table as a Factor over (*parents, node): as given, or after a fit its posterior mean."""
        network = self._current().network
        return dict(zip(network.states, network.factors(), strict=True))

    @property
    def posterior_(self) -> dict[Hashable, Any]:
        """For each node, a frozen `scipy.stats.dirichlet`, or with parents one for each tuple of their states."""
        tables = self.network_.field.split(self._exact("posterior_").concentration)
        result: dict[Hashable, Any] = {}
        for scope, table in zip(self.network_.field.scopes, tables, strict=True):
            *given, _ = (family := self.network_.states_of(scope)).values()
            rows = dict(
                zip(product(*given), map(stats.dirichlet, table.reshape(-1, table.shape[-1])), strict=True)
            )
            result[list(family)[-1]] = rows if given else rows[()]
        return result

    def query_interval(
        self,
        variables: Any,
        evidence: Findings = None,
        *,
        soft: Findings = None,
        do: Findings = None,
        ci_prob: float = 0.89,
    ) -> pd.DataFrame:
        """How uncertain the fitted tables leave the answer of `query`: its rows, with mean, sd and an interval.

        The query is answered exactly under each posterior draw of the tables.
        """
        if not self.__sklearn_is_fitted__() or (self.trace_ is None and len(self._cases.gaps)):
            raise InputError(
                "An interval needs the tables' posterior, which given tables and EM lack. "
                "Fit the network to data, with method='gibbs' if there are gaps."
            )
        levels, (question, tree) = interval_levels(ci_prob), self._pose(evidence, soft, do)
        keep, values = self._kept(question.network, variables), self._flat(self._posterior_draws())
        cut, set_by_hand = question.network.field, {question.network.numbers[v] for v in findings("do", do)}
        answers = []
        for part in blocks(len(values), max(1, 2**22 // values.shape[1])):
            drawn, size = self.network_.field.split(values[part]), part.stop - part.start
            tables = [
                np.tile(cut.tables[v], (size, 1)) if v in set_by_hand else t.reshape(size, -1)
                for v, t in enumerate(drawn)
            ]
            table, logs = tree.joint(
                keep, np.tile(question.evidence, (size, 1)), question.soft, np.hstack(tables)
            )
            answers.append(table.reshape(size, -1)[logs > -np.inf])
        if not len(table := np.concatenate(answers)):
            raise question.impossible()
        (lb, ub), (low, high) = interval_columns(ci_prob), np.quantile(table, levels, axis=0)
        return pd.DataFrame(
            {"mean": table.mean(axis=0), "sd": table.std(axis=0), lb: low, ub: high},
            columns.joint_index(question.network, keep),
        )

    def to_networkx(self) -> "nx.DiGraph":
        """The directed graph. It needs no tables."""
        import networkx as nx

        graph = nx.DiGraph()
        if self.__sklearn_is_fitted__():
            graph.add_nodes_from(self.network_.states)
            graph.add_edges_from(self.network_.edges)
        else:
            graph.add_nodes_from(parents := self._parents())
            graph.add_edges_from((parent, child) for child, family in parents.items() for parent in family)
        return graph

    def _specification(self) -> tuple[Any, Any, Any]:
        """Edges, tables and states, as fitted or else as given."""
        if self.__sklearn_is_fitted__():
            return self.network_.edges, self.tables_, self.states_
        return self.edges, self.tables, self.states

    def merge(self, nodes: Any) -> Self:
        """A network in which some nodes, such as a cycle's, are one variable "a+b" with states like "yes+no".

        Its table is the product of theirs, normalised for each state of their other parents. `fit` joins its
        column from theirs.
        """
        return clone(self).set_params(**cycles.merged(*self._specification(), nodes))

    def _field_options(self) -> dict[str, Any]:
        shared = {
            name: getattr(self, name) for name in MarkovRandomField._get_param_names() if name != "factors"
        }
        return shared | {"method": "auto" if self.method == "nuts" else self.method}

    def to_markov_field(self) -> MarkovRandomField:
        """The field whose factors are this network's tables. The edges may form cycles."""
        return MarkovRandomField(
            list(cycles.factors(*self._specification()).values()), **self._field_options()
        )

    def _as_field(self, do: Findings = None) -> MarkovRandomField:
        """A field that keeps the direction of the tables, so that its queries run as this network's do."""
        return MarkovRandomField(self._pose(None, None, do)[0].network, **self._field_options())

    def given(
        self, evidence: Findings = None, *, soft: Findings = None, do: Findings = None
    ) -> MarkovRandomField:
        """The posterior of the nodes as a fitted model, with `summary` and `idata_`; see `MarkovRandomField.fit`."""
        return self._as_field(do).fit(evidence, soft)

    def to_pymc(
        self,
        X: Any = None,
        y: None = None,
        sample_weight: Any = None,
        *,
        evidence: Findings = None,
        soft: Findings = None,
        do: Findings = None,
    ) -> "pm.Model":
        """With rows, the row-by-row model of the tables. Without, a Categorical for each node."""
        if is_evidence(X):
            return self._node_model(evidence if X is None else X, soft, do)
        return super().to_pymc(X, sample_weight=sample_weight)

    def summary(self, ci_prob: float = 0.89) -> pd.DataFrame:
        """After a fit, a row for each entry of each table. Given tables have a row for each state of each node."""
        if self.tables and not self.__sklearn_is_fitted__():
            return self.given().summary(ci_prob)
        return super().summary(ci_prob)

    def to_bif(self, path: PathLike) -> None:
        """Write the network in BIF, gzipped if the name ends in .gz. Reading it back changes no bit of a table."""
        files.write_bif(self._current().network, path)
