"""A network's graph with each node's posterior as bars, and the plots of a network's report."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayeszoo.core.errors import InputError
from bayeszoo.core.network.named import one_or_several
from bayeszoo.estimators.network import MarkovRandomField
from bayeszoo.estimators.network.question import Findings, findings
from bayeszoo.plots.network.drawing import draw
from bayeszoo.plots.style import REFERENCE, SAMPLED, Plot, plain, styled

#: The most nodes in one drawing, and in a report's.
MAX_NODES, _REPORT_NODES = 500, 40


@styled()
def plot_network(
    model: Any,
    evidence: Findings = None,
    *,
    soft: Findings = None,
    do: Findings = None,
    variables: Any = None,
) -> Figure:
    """Draw a Bayesian network or a Markov random field, with each node's posterior as bars.

    Observed nodes are shaded, and a node set by `do` loses its incoming edges. `variables` limits the drawing
    to some nodes and their Markov blankets; the posterior still comes from the whole network.
    """
    graph, network = model.to_networkx(), model._current().network

    def nodes(names: Any) -> list[Any]:
        return [network.variables[network.numbers[name]] for name in names]

    if variables is not None:
        moral, chosen = model.moral_graph(), nodes(one_or_several(variables, network.numbers))
        near = {*chosen, *(other for node in chosen for other in moral[node])}
        graph.remove_nodes_from([node for node in graph if node not in near])
    if not 0 < len(graph) <= MAX_NODES:
        raise InputError(
            f"A drawing holds 1 to {MAX_NODES} nodes, not {len(graph):,}. Choose some with variables=."
        )
    posterior = model.marginals(evidence, soft=soft, do=do)
    kinds = {
        "observed": findings("evidence", evidence),
        "soft": findings("soft", soft),
        "set": findings("do", do),
    }
    marks = {node: kind for kind, given in kinds.items() for node in nodes(given)}
    graph.remove_edges_from([edge for edge in graph.edges if marks.get(edge[1]) == "set"])
    return draw(graph, posterior, marks)


def _differences(table: pd.DataFrame) -> Figure:
    p, gap = table["reference_mean"], table["sampled_mean"] - table["reference_mean"]
    figure, ax = plt.subplots(figsize=(5.6, 3.2))
    ax.axhline(0, color=REFERENCE, linestyle="--", linewidth=1)
    error = 2 * np.sqrt(p * (1 - p) / table["ess"])
    ax.errorbar(
        p,
        gap,
        error,
        fmt="o",
        color=SAMPLED,
        markersize=3,
        elinewidth=0.6,
        alpha=0.7,
        rasterized=len(p) > 300,
    )
    worst = table.index[0]
    side, shift = ("right", -4) if p.iloc[0] > 0.5 else ("left", 4)
    point = p.iloc[0], gap.iloc[0]
    ax.annotate(plain(worst), point, (shift, 0), textcoords="offset points", ha=side, va="center", fontsize=8)
    ax.set(xlabel="exact probability", ylabel="sampled less exact", xlim=(-0.02, 1.02))
    return figure


def _graph_figure(sampled: MarkovRandomField, reference: MarkovRandomField, worst: str) -> Figure:
    import networkx as nx

    question = reference.question_
    network, graph = question.network, reference.to_networkx()
    place = list(reference._layout.quantities).index(worst)
    (centre,) = network.field.owners(np.arange(network.field.first_state[-1]) == place)
    distance = nx.single_source_shortest_path_length(graph, network.variables[centre])
    if network.field.directed:
        graph = nx.create_empty_copy(graph).to_directed()
        graph.add_edges_from(network.edges)
    graph.remove_nodes_from(sorted(graph, key=lambda node: distance.get(node, np.inf))[_REPORT_NODES:])
    marks = dict.fromkeys(network.decode(question.evidence), "observed")
    marks |= {network.variables[v]: "soft" for v in network.field.owners(question.soft != 1)}
    shares = network.by_state(sampled._layout.flat(sampled._posterior_mean()))
    return draw(graph, shares, marks, network.by_state(reference.solution_))


def report_plots(sampled: Any, reference: Any, table: pd.DataFrame) -> dict[str, Plot]:
    if not isinstance(reference, MarkovRandomField):
        from bayeszoo.plots.twins import posterior_plots

        caption = "Each node's probabilities under the learned tables, without evidence."
        plots = posterior_plots(sampled, reference._reference(), table.index)
        if len(reference.states_) <= _REPORT_NODES:
            plots["network"] = Plot("The network", caption, lambda: plot_network(reference))
        return plots
    part = f" These are the {_REPORT_NODES} nodes nearest the worst." * (
        len(reference.states_) > _REPORT_NODES
    )
    return {
        "network": Plot(
            "The network",
            f"Bars are the sampled probabilities, and should end at the marks, which are exact.{part}",
            lambda: _graph_figure(sampled, reference, table.index[0]),
        ),
        "differences": Plot(
            "Sampled against exact",
            "One point for each state, with two standard errors. About 19 bars in 20 should cross the line.",
            lambda: _differences(table),
        ),
    }
