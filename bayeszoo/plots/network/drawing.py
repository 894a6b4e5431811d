"""Boxes of bars joined by edges, at a fixed size in inches so that text always fits."""

from collections.abc import Hashable, Mapping

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from bayeszoo.core.records import Array
from bayeszoo.plots.network.layout import WIDTH, gridded, layered
from bayeszoo.plots.style import DATA, REFERENCE, SAMPLED, plain

type Posterior = Mapping[Hashable, Mapping[Hashable, float]]

_TITLE, _ROW, _MARGIN = 0.21, 0.145, 0.12
_BAR_START, _BAR_LENGTH = 0.63, 0.44
_MOST_ROWS = 8
_EDGE, _BORDER = "#7B8794", "#9AA5B1"
_HEADS = {None: "#E4ECF3", "observed": "#FFE0A3", "soft": "#FFF1D4", "set": "#F3C9DF"}


def _rectangle(left: float, bottom: float, width: float, height: float) -> Array:
    return np.array([left, bottom]) + np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * [width, height]


def _rows(shares: Mapping[Hashable, float]) -> list[tuple[str, list[Hashable]]]:
    """Each bar's label and states. The least probable of many states share one bar."""
    if len(shares) <= _MOST_ROWS:
        return [(str(state), [state]) for state in shares]
    kept = set(sorted(shares, key=lambda state: -shares[state])[: _MOST_ROWS - 1])
    rest = [state for state in shares if state not in kept]
    return [*((str(state), [state]) for state in shares if state in kept), (f"{len(rest)} others", rest)]


def _percent(p: float) -> str:
    """Only certainty is shown as 0 or 100."""
    return f"{p:.0%}" if p in (0, 1) else "<0.1%" if p < 0.0005 else ">99.9%" if p >= 0.9995 else f"{p:.1%}"


def _curve(path: Array, directed: bool) -> Array:
    """A line through the points. A directed edge leaves and meets each one upright; a long undirected one bows."""
    t = np.linspace(0, 1, 16)[:, None]
    start, step = path[:-1, None], np.diff(path, axis=0)[:, None]
    if directed:
        ease = np.hstack([t * t * (3 - 2 * t), t * (1.5 - t * (1.5 - t))])
        return (start + step * ease).reshape(-1, 2)
    bow = (np.hypot(*step[0, 0]) > 1.5 * WIDTH) * 0.6 * step[..., ::-1] * [1, -1]
    return (start + step * t + bow * t * (1 - t)).reshape(-1, 2)


def draw(
    graph: nx.Graph, posterior: Posterior, marks: Mapping[Hashable, str], exact: Posterior | None = None
) -> Figure:
    """`marks` says which nodes are "observed", "soft" or "set". `exact` adds a tick to each bar."""
    rows = {node: _rows(posterior[node]) for node in graph}
    heights = {node: _TITLE + _ROW * len(bars) + 0.06 for node, bars in rows.items()}
    directed = graph.is_directed()
    centres, paths = (layered if directed else gridded)(graph, heights)
    figure = plt.figure(layout="none")
    ax = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    boxes, shapes, colours, ticks = [], [], [], []
    for node, (x, y) in centres.items():
        left, top = x - WIDTH / 2, y + heights[node] / 2
        boxes.append(_rectangle(left, top - heights[node], WIDTH, heights[node]))
        shapes += [boxes[-1], _rectangle(left, top - _TITLE, WIDTH, _TITLE)]
        colours += ["white", _HEADS[marks.get(node)]]
        title = f"do({plain(node, 15)})" if marks.get(node) == "set" else plain(node, 19)
        ax.text(
            x, top - _TITLE / 2, title, ha="center", va="center_baseline", size=7.5, weight="bold", color=DATA
        )
        for k, (label, states) in enumerate(rows[node]):
            level, p = top - _TITLE - 0.03 - _ROW * (k + 0.5), sum(posterior[node][state] for state in states)
            shapes += [
                _rectangle(left + _BAR_START, level - 0.045, _BAR_LENGTH * part, 0.09) for part in (1, p)
            ]
            colours += ["#EEF1F4", SAMPLED]
            for place, text in (
                (left + _BAR_START - 0.03, plain(label, 10)),
                (left + WIDTH - 0.03, _percent(p)),
            ):
                ax.text(place, level, text, ha="right", va="center_baseline", size=6.2, color=DATA)
            if exact is not None:
                at = left + _BAR_START + _BAR_LENGTH * sum(exact[node][state] for state in states)
                ticks.append([(at, level - 0.065), (at, level + 0.065)])
    # An arrow's head takes the last stretch of its edge.
    curves = [_curve(np.vstack([path[:-1], path[-1] + [0, 0.08 * directed]]), directed) for path in paths]
    heads = [path[-1] + np.array([(0, 0), (-0.035, 0.09), (0.035, 0.09)]) for path in paths if directed]
    ax.add_collection(LineCollection(curves, colors=_EDGE, linewidths=0.9, zorder=1))
    ax.add_collection(PolyCollection(heads, facecolors=_EDGE, zorder=1))
    ax.add_collection(PolyCollection(shapes, facecolors=colours, zorder=2))
    ax.add_collection(PolyCollection(boxes, facecolors="none", edgecolors=_BORDER, linewidths=0.7, zorder=2))
    ax.add_collection(LineCollection(ticks, colors=REFERENCE, linewidths=1.2, zorder=2))
    points = np.vstack([*boxes, *curves])
    low, high = points.min(axis=0) - _MARGIN, points.max(axis=0) + _MARGIN
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    figure.set_size_inches(*(high - low))
    return figure
