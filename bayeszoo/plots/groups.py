"""Figures of groups: an A/B/n test, a ranking, and what pooling does to each estimate."""

from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core.errors import InputError
from bayeszoo.core.pooling import MEAN
from bayeszoo.estimators.decision import FEW_GROUPS, DecisionEstimator, Question
from bayeszoo.estimators.pooling import PoolingEstimator
from bayeszoo.plots.style import DATA, REFERENCE, SAMPLED, Plot, plain, styled
from bayeszoo.plots.twins import twin_plots

_MOST_PARTS, _MOST_NAMED, _MOST_DRAWN = 4, 30, 400


def _parts(model: Any, of: Any) -> list[tuple[Any, str]]:
    """The values of `of` to draw, each with the name of its quantity."""
    if not isinstance(model, DecisionEstimator):
        raise InputError(f"This plot needs a conjugate model that was fitted with groups, not {model!r}.")
    parts, (name, inner) = model._parts(of)[:_MOST_PARTS], model._compared()
    labels = [model.coords_[inner[0]][part] for part in parts] if inner else []
    return [(label, plain(f"{name}[{label}]")) for label in labels] or [(None, name)]


def _rows(parts: int, groups: int, widths: list[float]) -> tuple[Figure, Any]:
    height = 1 + 0.24 * min(groups, _MOST_NAMED) if groups <= _MOST_NAMED else 3.6
    size = (6.4, height * parts)
    return plt.subplots(parts, len(widths), figsize=size, width_ratios=widths, sharey="row", squeeze=False)


def _forest(ax: Axes, table: pd.DataFrame, columns: list[str], places: Any, title: str) -> None:
    """The intervals of a table's rows, from the columns of their centre and their two ends."""
    centre, low, high = table[columns].to_numpy(float).T
    few = len(table) <= _MOST_NAMED
    ax.hlines(
        places, low, high, color=SAMPLED, lw=2 if few else 0.8, alpha=1 if few else 0.4, rasterized=not few
    )
    ax.plot(centre, places, "o", color=SAMPLED, ms=5 if few else 1.5, rasterized=not few)
    ax.set_title(title)
    ax.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))


def _log_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.2 else (1,), numticks=7))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def _name_rows(ax: Axes, table: pd.DataFrame) -> None:
    ax.set_yticks(range(len(table)), [plain(label, 24) for label in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)


@styled()
def plot_groups(model: Any, baseline: Any = None, higher_is_better: bool = True, *, of: Any = None) -> Figure:
    """The table of `compare_groups`: P(best), the difference to the baseline with its 89% interval, and the loss.

    Of more than 12 groups it shows those that are most likely best. Without `of`, each of the first four
    categories or columns gets a row of panels.
    """
    parts = _parts(model, of)
    figure, axes = _rows(len(parts), min(len(model.coords_["group"]), FEW_GROUPS), [1, 1.5, 1])
    base = model.coords_["group"][model._baseline(baseline)]
    for (best, gap, loss), (label, name) in zip(axes, parts, strict=True):
        table = model._decisions(baseline, higher_is_better, label)
        table = table.nlargest(FEW_GROUPS, "prob_best") if len(table) > FEW_GROUPS else table
        places = np.arange(len(table))
        bars = best.barh(places, table["prob_best"], 0.6, color=SAMPLED)
        best.bar_label(bars, fmt="{:.1%}", padding=3, fontsize=8)
        best.set_title(fill(f"P({'highest' if higher_is_better else 'lowest'} {name})", 18))
        best.set_xlim(0, 1.5 * table["prob_best"].max())
        best.set_xticks([tick for tick in best.get_xticks() if tick <= min(1, best.get_xlim()[1])])
        best.xaxis.set_major_formatter(PercentFormatter(1))
        columns = ["difference", "difference_lb", "difference_ub"]
        _forest(gap, table, columns, places, fill(f"Difference to {plain(base, 20)}", 22))
        gap.axvline(0, color=DATA, lw=0.8, zorder=0)
        loss.barh(places, table["expected_loss"].fillna(0), 0.6, color=REFERENCE)
        loss.set_title(
            "Expected loss" if table["expected_loss"].notna().all() else "No expected\nloss exists"
        )
        loss.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        for ax in (gap, loss):
            ax.xaxis.set_major_formatter("{x:g}")  # A short zero leaves room for its neighbours.
        _name_rows(best, table)
    return figure


@styled()
def plot_ranking(model: Any, higher_is_better: bool = True, *, of: Any = None) -> Figure:
    """The table of `rank_groups`, best on top: each group's estimate and its rank, with 89% intervals.

    Of more than 400 groups it shows 400, evenly spaced through the ranking.
    """
    parts = _parts(model, of)
    figure, axes = _rows(len(parts), len(model.coords_["group"]), [1, 1])
    for (estimate, rank), (label, name) in zip(axes, parts, strict=True):
        table = model._ranking(higher_is_better, label)
        places = np.unique(np.linspace(0, len(table) - 1, _MOST_DRAWN).round().astype(int))
        named, table = len(table) <= _MOST_NAMED, table.iloc[places]
        _forest(estimate, table, ["mean", "eti89_lb", "eti89_ub"], places + (not named), name)
        _forest(rank, table, ["rank", "rank_lb", "rank_ub"], places + (not named), "Rank (1 is best)")
        if table["eti89_lb"].min() > 0 and table["eti89_ub"].max() > 10 * table["eti89_ub"].median():
            _log_axis(estimate)
        if named:
            _name_rows(estimate, table)
        else:
            estimate.set(ylabel="groups, best first", ylim=(1.02 * places[-1] + 1, -0.02 * places[-1]))
    return figure


@styled()
def plot_shrinkage(model: Any) -> Figure:
    """A pooled fit's estimates beside what each group shows alone, against the group's trials or exposure.

    Groups of much the same size are lined up by what they show instead. Those without data are left out.
    Of more than 400 groups it shows a random 400.
    """
    if isinstance(model, PoolingEstimator):
        check_is_fitted(model)
    if not (isinstance(model, PoolingEstimator) and model._is_pooled):
        raise InputError("This plot needs a BetaBernoulli or a GammaPoisson that was fitted with pool=True.")
    data, means = model._totals(), model._posterior_mean()
    chosen = np.random.default_rng(model.seed_).permutation(np.flatnonzero(data.sizes))[:_MOST_DRAWN]
    sizes, pooled = data.sizes[chosen], means[model.prior_.name][chosen]
    alone, many = data.events[chosen] / sizes, len(chosen) > _MOST_NAMED
    even = not len(sizes) or sizes.max() < 1.5 * sizes.min()
    x = np.argsort(np.argsort(alone)) + 1 if even else sizes
    figure, ax = plt.subplots(figsize=(6.4, 3.6))
    dots: dict[str, Any] = {"ms": 3 if many else 5, "rasterized": many}
    ax.vlines(x, alone, pooled, color=DATA, lw=0.5, alpha=0.3, rasterized=many)
    ax.plot(x, alone, "o", color=DATA, mfc="none", mew=0.6, label="the group alone", **dots)
    ax.plot(x, pooled, "o", color=SAMPLED, label="pooled", **dots)
    ax.axhline(float(means[MEAN]), color=REFERENCE, linestyle="--", lw=1, label="population mean")
    ax.set(xlabel="groups, lowest first" if even else model._size, ylabel=model.prior_.name)
    if even:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif sizes.max() > 10 * sizes.min():
        _log_axis(ax)
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def report_plots(
    sampled: Any, reference: Any, table: pd.DataFrame, question: Question | None = None
) -> dict[str, Plot]:
    """The usual plots, and those of the groups."""
    baseline, higher, of = question or Question()
    own = {}
    if reference._has_rivals() and len(reference.coords_["group"]) <= FEW_GROUPS:
        own["groups"] = Plot(
            "Which group is best",
            "From the reference. The lines are 89% intervals. The expected loss is how far a group falls short "
            "of the best one, on average.",
            lambda: plot_groups(reference, baseline, higher, of=of),
        )
    elif reference._has_rivals():
        own["ranking"] = Plot(
            "Ranking",
            "From the reference, with 89% intervals. Where a rank's interval is wide, chance decides the order.",
            lambda: plot_ranking(reference, higher, of=of),
        )
    if isinstance(reference, PoolingEstimator) and reference._is_pooled:
        own["shrinkage"] = Plot(
            "Shrinkage",
            "The less data a group has, the further pooling moves its estimate towards the population's mean.",
            lambda: plot_shrinkage(reference),
        )
    return twin_plots(sampled, reference, table, **own)
