"""Figures of the two regressions: the fit with its band, and a forest of the coefficients."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core.errors import InputError
from bayeszoo.core.options import interval_levels
from bayeszoo.estimators.design.base import Regression
from bayeszoo.estimators.inputs import Batch
from bayeszoo.estimators.linear_regression import LinearRegression
from bayeszoo.plots.style import COLOURS, DATA, REFERENCE, SAMPLED, Plot, plain, styled
from bayeszoo.plots.supervised import number_columns, rows_of, some
from bayeszoo.plots.twins import twin_plots

_STEPS = 120
_MOST_COEFFICIENTS = 30
_BINS = 12


def _require_regression(model: Any) -> None:
    if not isinstance(model, Regression):
        raise InputError(f"This plot needs a LinearRegression or a LogisticRegression, not {model!r}.")
    check_is_fitted(model)


def _held(X: pd.DataFrame, column: Any, values: Any) -> pd.DataFrame:
    """Rows with the given values in one column, and every other at a middle or its commonest value."""
    numbers = number_columns(X)
    typical = {
        name: X[name].quantile(0.5, "lower")
        if X[name].dtype.kind in "iuf" and name in numbers
        else X[name].mode()[0]
        for name in X
    }
    return pd.DataFrame(
        {name: values if name == column else [value] * len(values) for name, value in typical.items()}
    )


def _along(model: Any, X: pd.DataFrame, column: Any) -> pd.DataFrame:
    values = X[column].astype(float)
    # A formula may treat a column with few values as categories.
    distinct = np.unique(values)
    few = model.formula_ is not None and any(column in expr for expr in model.formula_.levels)
    return _held(X, column, distinct if few else np.linspace(distinct[0], distinct[-1], _STEPS))


def _strongest(model: Any, X: pd.DataFrame, columns: list[Any]) -> Any:
    """The column along which the prediction moves most."""
    predict = model.predict if isinstance(model, LinearRegression) else model.predict_proba
    return max(
        columns[:_MOST_COEFFICIENTS], key=lambda name: np.ptp(predict(_along(model, X, name)), axis=0).max()
    )


def _draw_line(ax: Any, model: Any, batch: Batch, column: Any, grid: pd.DataFrame, ci_prob: float) -> None:
    X, y, x = batch["X"], model._response(batch).column("y"), grid[column]
    adjusted = y - model.predict(X) + model.predict(_held(X, column, X[column].to_numpy()))
    ax.scatter(X[column], adjusted, s=9, color=DATA, alpha=0.5, linewidths=0, rasterized=True)
    for noise, alpha, name in ((True, 0.12, "a new row"), (False, 0.35, "the line")):
        band = model.predict_interval(grid, ci_prob, noise)
        ax.fill_between(
            x, *band, color=SAMPLED, alpha=alpha, linewidth=0, label=f"{ci_prob:.0%} interval for {name}"
        )
    ax.plot(x, model.predict(grid), color=SAMPLED)
    ax.legend()
    ax.set_ylabel(
        plain("y" if y.name is None else y.name) + ", adjusted for the other columns" * (X.shape[1] > 1)
    )


def _draw_curves(ax: Any, model: Any, batch: Batch, column: Any, grid: pd.DataFrame, ci_prob: float) -> None:
    table = model._read_table(Batch({"X": grid}), model.coords_)[0]
    p = softmax(model._class_logits(model._posterior_draws(1000), table), axis=1)
    (low, high), mean = np.quantile(p, interval_levels(ci_prob), axis=0), model.predict_proba(grid).T
    classes, values = model.coords_["class"], batch["X"][column].astype(float)
    label, bins = model._read_target(batch, model.coords_)[0], pd.qcut(values, _BINS, duplicates="drop")
    # As for the line: what was seen, less what the other columns explain.
    moved = model.predict_proba(_held(batch["X"], column, values.to_numpy())) - model.predict_proba(
        batch["X"]
    )
    for k, colour in zip(range(len(classes) == 2, len(classes)), COLOURS, strict=False):
        ax.fill_between(grid[column], low[k], high[k], color=colour, alpha=0.25, linewidth=0)
        ax.plot(grid[column], mean[k], color=colour, label=plain(classes[k], 20))
        seen = pd.DataFrame({"x": values, "share": (label == k) + moved[:, k]}).groupby(bins.array).mean()
        ax.scatter(
            seen["x"], seen["share"].clip(0, 1), s=14, color=colour, edgecolors=DATA, linewidths=0.5, zorder=3
        )
    name = model._response(batch).column("y").name
    ax.legend(title=plain("y" if name is None else name))
    ax.set(ylabel=f"probability, with its {ci_prob:.0%} interval", ylim=(-0.03, 1.03))


@styled()
def plot_fit(model: Any, X: Any = None, y: Any = None, column: Any = None, ci_prob: float = 0.89) -> Figure:
    """A regression along one column of numbers, with its bands; the others are held at typical values.

    The points are the rows, or for classes their shares in bins, less what the other columns explain. X and y
    default to the fit's rows, and `column` to the one that matters most.
    """
    _require_regression(model)
    batch = some(rows_of(model, X, y)).complete("drop")
    if not (columns := number_columns(batch["X"], None if column is None else [column])):
        raise InputError(
            "plot_fit needs a column of numbers that vary. Use plot_coefficients for categories."
        )
    column = _strongest(model, batch["X"], columns)
    figure, ax = plt.subplots(figsize=(5.6, 3.6))
    draw = _draw_line if isinstance(model, LinearRegression) else _draw_curves
    draw(ax, model, batch, column, _along(model, batch["X"], column), ci_prob)
    ax.set_xlabel(plain(column))
    return figure


def _effects(model: Any, ci_prob: float) -> pd.DataFrame:
    """Each coefficient's mean and interval, and the step of its column that makes it comparable."""
    summary = model.summary(ci_prob).iloc[:, [0, 2, 3]].set_axis(["mean", "low", "high"], axis=1)
    summary = summary[summary.index.str.startswith("coef[")]
    if summary.empty:
        raise InputError("This model has no coefficients, only an intercept.")
    levels = ["[T." in name and ":" not in name for name in map(str, model.design_.names)]
    step = np.resize(np.where(levels, 1.0, model.spread_), len(summary))
    return summary.assign(step=step).rename(lambda name: name[5:-1])


def _named(fits: tuple[Any, ...]) -> Mapping[Any, Any]:
    """The models among `plot_coefficients`'s arguments, under their names in the legend."""
    if len(fits) == 1 and isinstance(fits[0], Mapping):
        return fits[0]
    if len(fits) == 1 and hasattr(fits[0], "verdict"):
        return {"reference": fits[0].reference, "sampled": fits[0].sampled}
    return {f"fit {k + 1}": fit for k, fit in enumerate(fits)}


def _in_words(coefficient: float, step: float) -> str:
    """The value that a bar shows and, where it differs, the coefficient."""
    effect, own = (
        f"{v:,.0f}" if 1e3 <= abs(v) < 1e9 else f"{v:.3g}" for v in (coefficient * step, coefficient)
    )
    return effect if abs(step - 1) < 0.01 else f"{effect} ({own} a unit)"


@styled()
def plot_coefficients(*fits: Any, ci_prob: float = 0.89, standardize: bool = True) -> Figure:
    """A forest of coefficients: of fitted regressions, of a dict of them by name, or of a report's two twins.

    With `standardize`, bars show the effect of one sd of each column, or of a level against its baseline, so that
    all fit one axis. The numbers at the right are the first fit's means. Past 30, only the largest are shown.
    """
    named = _named(fits)
    models = list(named.values())
    for model in models or [None]:
        _require_regression(model)
    tables = [_effects(model, ci_prob) for model in models]
    known = pd.concat(tables).groupby(level=0, sort=False).first()
    step = known["step"] if standardize else pd.Series(1.0, known.index)
    largest = (known["mean"] * step).abs().nlargest(_MOST_COEFFICIENTS).index
    names = known.index[known.index.isin(largest)]
    colours = [REFERENCE, SAMPLED] if list(named) == ["reference", "sampled"] else COLOURS
    figure, ax = plt.subplots(figsize=(6.2, 1.3 + (0.16 + 0.08 * len(models)) * len(names)))
    for k, (name, table) in enumerate(zip(named, tables, strict=True)):
        mean, low, high = (table[part].reindex(names) * step[names] for part in ("mean", "low", "high"))
        places, colour = (
            np.arange(len(names)) + 0.6 * ((k + 0.5) / len(models) - 0.5),
            colours[k % len(colours)],
        )
        ax.hlines(places, low, high, color=colour, linewidth=1.6)
        ax.plot(mean, places, "o", color=colour, markersize=3.5, label=plain(name))
    ax.axvline(0, color=DATA, linewidth=0.6, zorder=0)
    ax.set_yticks(range(len(names)), map(plain, names))
    shown = "effect of one sd, or of the level" if standardize else "coefficient"
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=f"{shown}, with its {ci_prob:.0%} interval")
    numbers = ax.secondary_yaxis("right")
    numbers.set_yticks(range(len(names)), list(map(_in_words, known["mean"][names], step[names])))
    numbers.tick_params(length=0)
    numbers.spines["right"].set_visible(False)
    if len(names) < len(known):
        ax.set_title(f"The largest {len(names)} of {len(known):,}")
    if len(models) > 1:
        figure.legend(loc="outside upper center", ncols=len(models))
    return figure


def report_plots(sampled: Any, reference: Any, table: pd.DataFrame) -> dict[str, Plot]:
    """The usual plots, the forest with both twins, and the fit."""
    plots = {}
    if reference.design_.names:
        caption = "Each coefficient by both twins. Their intervals should coincide."
        twins = {"reference": reference, "sampled": sampled}
        plots["coefficients"] = Plot("Coefficients", caption, lambda: plot_coefficients(twins))
    X = None if reference._batch is None else reference._batch["X"]
    if isinstance(X, pd.DataFrame) and number_columns(some(reference._batch).complete("drop")["X"]):
        caption = (
            "The fit along the column that matters most, with the others held at typical values. "
            "Points are the data, less what the other columns explain."
        )
        better = sampled if reference.doubts_ and sampled.converged_ else reference
        plots["fit"] = Plot("Fit", caption, lambda: plot_fit(better))
    return twin_plots(sampled, reference, table, **plots)
