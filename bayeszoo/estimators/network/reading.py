"""From a frame to the counts and gaps that a Bayesian network learns from, block by block."""

from typing import Any, ClassVar

import numpy as np

from bayeszoo.core.errors import InputError, nearest
from bayeszoo.core.factor import Labels
from bayeszoo.core.fingerprint import fingerprint, label_numbers
from bayeszoo.core.network.cases import Cases, gather, renumber
from bayeszoo.core.network.field import FREE
from bayeszoo.core.network.named import Network
from bayeszoo.core.threads import blocks
from bayeszoo.estimators import inputs, labels
from bayeszoo.estimators.inputs import Batch, as_label
from bayeszoo.estimators.labels import Coords
from bayeszoo.estimators.network import building, columns
from bayeszoo.estimators.network.columns import dimension
from bayeszoo.estimators.rows import Encoded
from bayeszoo.estimators.statistics import StatisticsEstimator


class _Rows(Batch):
    def split(self) -> list[Batch]:
        """Each column of a block has a fixed cost, so these are longer than other models' blocks."""
        return [self.take(rows) for rows in blocks(len(self), 2**16)]


class TableReader(StatisticsEstimator):
    """Turns rows into `Cases`. The coordinate "node" lists the nodes, and each has one for its states."""

    edges: Any
    tables: Any
    states: Any

    _gaps_allowed: ClassVar[tuple[str, ...]] = ("X",)
    _ignored: ClassVar[tuple[str, ...]] = ("y",)
    _fixed_dims: ClassVar[tuple[str, ...]] = ("node",)

    def _parents(self) -> building.Parents:
        return building.require_acyclic(building.parents_of(self.edges, self.tables, self.states))

    def _skeleton(self, coords: Coords) -> Network:
        parents = self._parents()
        families = {node: parents.get(node, []) for node in coords["node"]}
        return building.skeleton(families, {node: coords[dimension(node)] for node in families})

    def _batch_of(self, arguments: dict[str, Any]) -> Batch:
        return _Rows(super()._batch_of(arguments).tables)

    def _read(self, batch: Batch, known: Coords) -> Encoded:
        frame, parents, weight = batch.frame("X"), self._parents(), inputs.weights(batch)
        declared, names = (
            building.declared_states(parents, self.tables, self.states),
            columns.column_names(frame),
        )
        nodes = list(known.get("node", parents))
        found = {node: columns.column_for(frame, names, node) for node in nodes}
        used = {place for _, places in found.values() for place in places}
        absent = [node for node, (column, _) in found.items() if column is None]
        for node in absent:
            if node not in declared:
                raise InputError(
                    f"X has no column for the node {node!r}. {nearest(node, frame.columns)} "
                    f"If it is hidden, declare its states, as in states={{{node!r}: 2}}."
                )
        if self.tables or "node" in known:
            columns.refuse_strays(frame, used, absent)
        else:
            found |= {
                as_label(name): (frame[name], [])
                for place, name in enumerate(frame.columns)
                if place not in used
            }
        if len(absent) == len(found):
            raise InputError("X has no column for any node of this network.")
        rows, coords = np.full((len(frame), len(found)), FREE, np.int32, order="F"), {"node": tuple(found)}
        for v, (node, (column, _)) in enumerate(found.items()):
            states = known.get(dimension(node), declared.get(node))
            if states is None:
                rows[:, v], states = columns.discovered(column)
                if "node" not in known:  # Later blocks may be too short to tell.
                    columns.refuse_identifier(column, states, weight)
            elif column is not None:
                rows[:, v] = columns.numbered(column, Labels(states, f"a state of {node!r}"))
            coords[dimension(node)] = states
        return Encoded(rows, weight, coords)

    def _statistics(self, rows: Encoded) -> Cases:
        return gather(self._skeleton(rows.coords).field, rows.y, rows.weight)

    def _widen(self, statistics: Cases, old: Coords, new: Coords) -> Cases:
        if old == new:
            return statistics
        places = [labels.positions(old[dimension(node)], new[dimension(node)]) for node in new["node"]]
        return renumber(statistics, self._skeleton(old).field, self._skeleton(new).field, places)

    def _fingerprint(self, rows: Encoded) -> float:
        """Hidden nodes are left out, so that networks with and without them count as fits to the same data."""
        total = np.zeros(len(rows))
        for node, column in zip(rows.coords["node"], rows.y.T, strict=True):
            names = label_numbers(f"{node}={state}" for state in rows.coords[dimension(node)])
            total += np.append(names * names % (2**31 - 1), 0)[column]
        return fingerprint(total, rows.weight)
