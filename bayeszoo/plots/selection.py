"""Scores against the number of components."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.plots.style import DATA, styled

_TITLES = {
    "bic": "BIC",
    "held_out": "Held-out log density a row",
    "kmeans_distortion": "k-means' held-out distortion",
}


def _zoom(ax: Axes, table: pd.DataFrame, score: str, sign: int) -> None:
    """Let hopeless candidates run off the panel, so that the close ones can be told apart.

    Each leaves an arrowhead at the edge.
    """
    loss = sign * table[score]
    best, worst = loss.min(), max(loss.median(), loss.iloc[0])
    if worst > best:
        margin = max(0.15 * (worst - best), 1.2 * table.get(f"{score}_se", 0 * loss).median())
        edge = sign * (worst + 2 * (worst - best))
        ax.set_ylim(*sorted([sign * (best - margin), edge]))
        for place, (line, *_) in enumerate(ax.containers):
            sizes, scores = (np.asarray(values, float) for values in line.get_data())
            beyond = sizes[sign * (scores - edge) > 0] + 0.14 * (place - (len(ax.containers) - 1) / 2)
            arrow = "^" if sign > 0 else "v"
            ax.plot(beyond, np.full(len(beyond), edge), arrow, ms=4, color=line.get_color(), clip_on=False)


@styled()
def selection_figure(table: pd.DataFrame, criteria: dict[str, str]) -> Figure:
    """A panel for each criterion, with a line for each covariance type. The table's first row is the winner."""
    figure, axes = plt.subplots(1, len(criteria), figsize=(3.4 * len(criteria) + 0.4, 3.1), squeeze=False)
    lines: list[tuple[Any, pd.DataFrame, str | None]]
    ordered = table.sort_values("n_components")
    for ax, (score, better) in zip(axes[0], criteria.items(), strict=True):
        if "covariance_type" in table and score != "kmeans_distortion":
            lines = [(name, rows, None) for name, rows in ordered.groupby("covariance_type")]
        else:
            lines = [("", ordered.drop_duplicates("n_components"), DATA)]
        for name, rows, colour in lines:
            error = rows.get(f"{score}_se")
            ax.errorbar(
                rows["n_components"],
                rows[score],
                error,
                marker="o",
                ms=3,
                lw=1.2,
                elinewidth=0.6,
                color=colour,
                label=name,
            )
        if score != "kmeans_distortion":
            ax.plot(
                *table.loc[0, ["n_components", score]], "o", ms=11, mfc="none", color=DATA, label="chosen"
            )
        if len(lines) > 1:
            _zoom(ax, table, score, 1 if better == "min" else -1)
        title = _TITLES.get(score, score.replace("_", " ").capitalize())
        ax.set(title=f"{title}\n({'lower' if better == 'min' else 'higher'} is better)", xlabel="components")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes[0, 0].legend()
    return figure
