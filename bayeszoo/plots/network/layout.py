"""Where the boxes of a drawing go, without overlap and without Graphviz. Lengths are in inches."""

from collections.abc import Hashable, Mapping
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression, linear_sum_assignment
from scipy.spatial.distance import cdist

from bayeszoo.core.records import Array

WIDTH = 1.5
_ACROSS, _DOWN, _LANE = 0.2, 0.5, 0.06
_ROUNDS = 24

#: Each node's centre, and for each edge the points that it passes.
type Placement = tuple[dict[Hashable, Array], list[Array]]


def _levels(graph: nx.DiGraph) -> dict[Hashable, int]:
    """Parents above children, with each node as near as it can be to the side where it has more edges."""
    level = {node: depth for depth, nodes in enumerate(nx.topological_generations(graph)) for node in nodes}
    for node in reversed(list(level)):
        if graph.out_degree(node) > graph.in_degree(node):
            level[node] = min(level[child] for child in graph.successors(node)) - 1
    return level


def _crossings(links: nx.DiGraph, rows: list[list[Any]], x: Mapping[Any, float]) -> int:
    total = 0
    for row in rows:
        ends = np.array([(x[a], x[b]) for a, b in links.out_edges(row)]).reshape(-1, 2)
        total += int(np.sum((ends[:, None, 0] < ends[:, 0]) & (ends[:, None, 1] > ends[:, 1])))
    return total


def layered(graph: nx.DiGraph, heights: Mapping[Hashable, float]) -> Placement:
    """After Sugiyama, Tagawa and Toda (1981): long edges get a lane in each row, and rows sort by their neighbours."""
    level: dict[Any, int] = _levels(graph)
    links, routes = nx.create_empty_copy(graph), []
    for parent, child in graph.edges:
        lanes = {object(): depth for depth in range(level[parent] + 1, level[child])}
        level |= lanes
        routes.append([parent, *lanes, child])
        nx.add_path(links, routes[-1])
    walk = list(nx.dfs_preorder_nodes(links.to_undirected()))
    rows = [[node for node in walk if level[node] == depth] for depth in sorted(set(level.values()))]
    x: dict[Any, float] = {}

    def settle(row: list[Any], wanted: list[float]) -> None:
        """Sort a row by where its members want to be, and move them as little as keeps them apart."""
        row[:] = [row[i] for i in np.argsort(wanted, kind="stable")]
        widths = np.array([WIDTH + _ACROSS if node in heights else 2 * _LANE for node in row])
        packed = widths.cumsum() - widths / 2
        x.update(zip(row, isotonic_regression(np.sort(wanted) - packed).x + packed, strict=True))

    for row in rows:
        settle(row, [0.0] * len(row))
    best: tuple[float, dict[Any, float]] = np.inf, {}
    for turn in range(_ROUNDS):
        for row in rows[:: -1 if turn % 2 else 1]:
            side = (
                (links.succ if turn % 2 else links.pred)
                if turn % 4 < 2
                else links.to_undirected(as_view=True).adj
            )
            # The slight pull to the middle keeps separate parts, and so the page, together.
            settle(
                row, [0.9 * float(np.mean([x[other] for other in side[node]] or [x[node]])) for node in row]
            )
        cost = _crossings(links, rows, x) + 0.3 * sum(abs(x[a] - x[b]) for a, b in links.edges)
        best = min(best, (cost, dict(x)), key=lambda entry: entry[0])
    x, top, span, floor = best[1], 0.0, dict[Any, tuple[float, float]](), dict[Any, float]()
    for row in rows:
        tallest = max(heights.get(node, 0) for node in row)
        span |= {node: (top, top - heights.get(node, tallest)) for node in row}
        reach = max([abs(x[a] - x[b]) for a, b in links.out_edges(row)], default=0)
        floor |= dict.fromkeys(row, top - tallest)
        top -= tallest + min(_DOWN + 0.06 * reach, 3 * _DOWN)
    paths = []
    for route in routes:
        points = []
        for a, b in pairwise(route):
            # Edges into one node arrive side by side, and leave a short box straight down past its taller neighbours.
            entry = x[b] + (np.tanh((x[a] - x[b]) / 4) * WIDTH / 2.5 if b in heights else 0)
            points += [(x[a], span[a][1]), (x[a], floor[a]), (entry, span[b][0])]
        paths.append(np.array(points))
    return {node: np.array([x[node], np.mean(span[node])]) for node in graph}, paths


def gridded(graph: nx.Graph, heights: Mapping[Hashable, float]) -> Placement:
    """Kamada and Kawai's layout, turned so that its edges run level or upright, and matched to cells of a grid."""
    distances = dict(nx.all_pairs_shortest_path_length(graph))
    far = 1 + max(max(reach.values()) for reach in distances.values())
    found = nx.kamada_kawai_layout(graph, {a: {b: distances[a].get(b, far) for b in graph} for a in graph})
    points = {node: complex(*found[node]) for node in graph}
    steps = np.array([points[a] - points[b] for a, b in graph.edges] or [1.0])
    z = np.array(list(points.values())) * np.exp(-0.25j * np.angle(np.sum(steps**4)))
    spots = np.column_stack([z.real - z.real.min(), z.imag - z.imag.min()])
    # A lattice has about one edge's length between neighbours; a denser graph needs to be spread out.
    unit = min(np.median(np.abs(steps)), np.ptp(spots) / max(np.sqrt(len(graph)) - 1, 1)) or 1.0
    spots /= np.maximum(spots.max(axis=0), 1e-9) / np.maximum(np.rint(spots.max(axis=0) / unit), 1e-9)
    cells = (
        np.indices(tuple(np.rint(spots.max(axis=0)).astype(int) + 1 + int(np.sqrt(len(graph)))))
        .reshape(2, -1)
        .T
    )
    chosen = cells[linear_sum_assignment(cdist(spots, cells, "sqeuclidean"))[1]]
    centres = dict(zip(graph, chosen * [WIDTH + 0.35, max(heights.values()) + 0.35], strict=True))
    return centres, [np.array([centres[a], centres[b]]) for a, b in graph.edges]
