"""What the graph alone tells: separation, Markov blankets and the moral graph."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from bayeszoo.core.errors import InputError
from bayeszoo.core.factor import Labels
from bayeszoo.core.network.named import one_or_several

if TYPE_CHECKING:
    import networkx as nx


class Structure:
    """NetworkX is imported on first use, since queries do without it."""

    def to_networkx(self) -> "nx.Graph":
        """A DiGraph for a Bayesian network, and a Graph for a Markov random field."""
        raise NotImplementedError

    def moral_graph(self) -> "nx.Graph":
        """The undirected graph in which all variables of a table are neighbours: parents of a child marry."""
        import networkx as nx

        graph = self.to_networkx()
        return nx.moral_graph(graph) if graph.is_directed() else graph

    def markov_blanket(self, variable: Hashable) -> set[Hashable]:
        """The variables that shield one from all others: its parents, its children and their other parents."""
        graph = self.moral_graph()
        return set(graph[_nodes(graph, [variable]).pop()])

    def d_separated(self, a: Any, b: Any, given: Any = None) -> bool:
        """Whether the graph makes `a` independent of `b` given others. Each is one variable or several.

        In a Markov random field that is plain separation: every path passes through `given`.
        """
        import networkx as nx

        graph = self.to_networkx()
        first, second, known = (_nodes(graph, part) for part in (a, b, given))
        if shared := (first & second) | ((first | second) & known):
            raise InputError(
                f"{shared.pop()!r} stands in two of a, b and given. Each variable may stand in one."
            )
        if graph.is_directed():
            return bool(nx.is_d_separator(graph, first, second, known))
        graph.remove_nodes_from(known)
        return not any(part & first and part & second for part in nx.connected_components(graph))


def _nodes(graph: "nx.Graph", variables: Any) -> set[Hashable]:
    nodes, numbers = list(graph), Labels(graph, "a variable of this network")
    return {nodes[numbers[variable]] for variable in one_or_several(variables, numbers)}
