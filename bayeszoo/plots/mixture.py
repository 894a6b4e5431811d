"""The data with each twin's ellipses, and the predictive density with its band."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from bayeszoo.core.errors import InputError, nearest
from bayeszoo.core.mixture import predictive
from bayeszoo.core.mixture.labels import spread_out, variances
from bayeszoo.core.mixture.rows import as_rows
from bayeszoo.core.mixture.sweep import Components, Rows
from bayeszoo.core.options import interval_levels
from bayeszoo.core.records import Array, Draws
from bayeszoo.estimators.mixture import GaussianMixture
from bayeszoo.plots.style import COLOURS, DATA, REFERENCE, SAMPLED, Plot, grid, plain, styled
from bayeszoo.plots.twins import posterior_plots

_POINTS, _ELLIPSES, _MOST_COLUMNS, _MOST_NUMBERED = 4000, 20, 6, 20
_NUMBER: Any = {
    "ha": "center",
    "va": "center",
    "weight": "bold",
    "path_effects": [withStroke(linewidth=3, foreground="white")],
}
# A circle that holds 89% of a standard normal in two dimensions.
_CIRCLE = np.sqrt(-2 * np.log(0.11)) * np.array([f(np.linspace(0, 2 * np.pi, 73)) for f in (np.cos, np.sin)])
_POINT_COLOURS = np.array([colour for colour in COLOURS if colour not in (SAMPLED, REFERENCE)])


def _twins(model: GaussianMixture, reference: GaussianMixture | None) -> tuple[Any, Any]:
    """The sampled fit and the EM fit; either may be None."""
    if model.trace_ is None:
        return None, model
    if reference is None and model._batch is not None and model.prior_.concentration >= 1:
        reference = model._twin(method="analytic")
    return model, reference


def _rows(model: GaussianMixture, X: Any) -> Rows:
    if X is not None:
        return model._rows_of(X)
    rows = model._fitted_rows()
    return as_rows(rows.y, rows.weight)


def _places(model: GaussianMixture, columns: Sequence[Hashable] | str | None, most: int) -> list[int]:
    """The positions of the named columns, or of those that part the clusters best."""
    known = model.coords_["column"]
    if columns is None:
        weight, mu = model.weights_, model.means_
        parting = (
            weight
            @ (mu - weight @ mu) ** 2
            / (weight @ variances(model.prior_.covariance_type, model._estimate))
        )
        return sorted(np.argsort(-parting, kind="stable")[:most].tolist())
    names = [columns] if isinstance(columns, str) else list(columns)
    for name in names:
        if name not in known:
            raise InputError(f"The fit has no column {name!r}. {nearest(name, known)}")
    if not 0 < len(names) <= _MOST_COLUMNS:
        raise InputError(f"columns must name from 1 to {_MOST_COLUMNS} columns, but it names {len(names)}.")
    return [known.index(name) for name in names]


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    wrap = grid(count)["col_wrap"]
    size = (5.6, 4.0) if count == 1 else (3.3 * wrap, 2.9 * -(-count // wrap) + 0.3)
    figure = plt.figure(figsize=size)
    return figure, [figure.add_subplot(-(-count // wrap), wrap, k + 1) for k in range(count)]


def _outlines(model: GaussianMixture, variables: Draws, pair: list[int]) -> list[Array]:
    cov = spread_out(model.prior_.covariance_type, variables)[..., pair]
    cov = cov[..., pair, :] if cov.ndim > variables["mu"].ndim else cov[..., None] * np.eye(2)
    points = variables["mu"][..., pair, None] + np.linalg.cholesky(cov) @ _CIRCLE
    return list(points.reshape(-1, *_CIRCLE.shape).mT)


@styled()
def plot_mixture(
    model: GaussianMixture,
    X: Any = None,
    *,
    reference: GaussianMixture | None = None,
    columns: Sequence[Hashable] | None = None,
) -> Figure:
    """The rows, coloured by cluster, with each component's number and an ellipse that holds 89% of it.

    A sampled fit shows some posterior draws and their mean, beside EM's estimate: `reference`, or a fit made
    here. X defaults to the rows of the fit, and `columns` to the three that part the clusters best.
    With one column this is `plot_mixture_density`.
    """
    places = _places(model, columns, 3)
    if len(places) == 1:
        return plot_mixture_density(model, X, reference=reference, columns=columns)
    (sampled, reference), rows = _twins(model, reference), _rows(model, X)
    shown = np.random.default_rng(0).permutation(np.flatnonzero(rows.weights))[:_POINTS]
    values = rows.values[shown]
    cluster = predictive.most_probable(as_rows(values), model._components(0))
    colours = _POINT_COLOURS[cluster % len(_POINT_COLOURS)]
    layers: list[tuple[GaussianMixture, Draws, str, dict[str, Any]]] = []
    if sampled is not None:
        some = sampled._posterior_draws(_ELLIPSES)
        layers.append((sampled, some, "posterior draws", {"color": SAMPLED, "linewidth": 0.5, "alpha": 0.25}))
        layers.append((sampled, sampled._estimate, "posterior mean", {"color": SAMPLED, "linewidth": 1.6}))
    if reference is not None:
        layers.append(
            (reference, reference._estimate, "EM", {"color": REFERENCE, "linewidth": 1.4, "linestyle": "--"})
        )

    pairs = [list(pair) for pair in combinations(places, 2)]
    figure, axes = _panels(len(pairs))
    for ax, pair in zip(axes, pairs, strict=True):
        ax.scatter(
            values[:, pair[0]],
            values[:, pair[1]],
            c=colours,
            s=12 if len(values) < 1000 else 3,
            linewidths=0,
            rasterized=True,
        )
        for fit, variables, _, style in layers:
            # A nearly empty component's draws are huge, and must not set the view.
            ax.add_collection(
                LineCollection(_outlines(fit, variables, pair), **style), autolim=variables["mu"].ndim == 2
            )
        for k, centre in enumerate(model.means_[:, pair] if len(model.means_) <= _MOST_NUMBERED else ()):
            ax.annotate(str(k), centre, **_NUMBER)
        ax.set(xlabel=plain(model.coords_["column"][pair[0]]), ylabel=plain(model.coords_["column"][pair[1]]))
    handles = [Line2D([], [], label=label, **style) for _, _, label, style in layers]
    figure.legend(handles=handles, loc="outside upper center", ncols=3)
    return figure


def _bins(values: Array, count: int) -> Any:
    """Rounded values get bins a whole number of steps wide, or some bins would hold more of them than others."""
    distinct = np.unique(values)
    if len(distinct) < 2:
        return count
    step = max(np.diff(distinct).min(), 1e-9 * np.ptp(distinct))
    width = step * np.ceil(np.ptp(distinct) / (count * step))
    return np.arange(distinct[0] - step / 2, distinct[-1] + width, width)


def _marginal(model: GaussianMixture, place: int) -> Components:
    draws = model._spaced_draws(None)
    factor = variances(model.prior_.covariance_type, draws)[..., place, None, None] ** -0.5
    return Components(draws["weight"], draws["mu"][..., [place]].copy(), factor.copy())


@styled()
def plot_mixture_density(
    model: GaussianMixture,
    X: Any = None,
    *,
    reference: GaussianMixture | None = None,
    columns: Sequence[Hashable] | None = None,
    ci_prob: float = 0.89,
) -> Figure:
    """Each column's histogram under the predictive density, with its posterior band and EM's density.

    The arguments are those of `plot_mixture`; `columns` defaults to at most six.
    """
    places, levels = _places(model, columns, _MOST_COLUMNS), interval_levels(ci_prob)
    (sampled, reference), rows = _twins(model, reference), _rows(model, X)
    figure, axes = _panels(len(places))
    for ax, place in zip(axes, places, strict=True):
        seen = ~np.isnan(rows.values[:, place]) & (rows.weights > 0)
        values, weights = rows.values[seen, place], rows.weights[seen]
        sd, centres = (
            np.sqrt(variances(model.prior_.covariance_type, model._estimate)[:, place]),
            model.means_[:, place],
        )
        ends = np.concatenate([values, centres - sd, centres + sd])
        if seen.any():
            bins = _bins(values, int(np.clip(2 * np.sqrt(weights.sum()), 10, 80)))
            ax.hist(values, bins, weights=weights, density=True, color=DATA, alpha=0.18, label="data")
        x = np.linspace(ends.min() - 0.08 * np.ptp(ends), ends.max() + 0.08 * np.ptp(ends), 300)
        # A narrow component could fall between evenly spaced points.
        x = np.sort(
            np.append(x, np.clip(centres[:, None] + sd[:, None] * np.linspace(-3, 3, 13), x[0], x[-1]))
        )
        if sampled is not None:
            mean, low, high = predictive.density_band(
                as_rows(x[:, None]), _marginal(sampled, place), levels
            ).T
            ax.plot(x, mean, color=SAMPLED, label="posterior predictive")
            ax.fill_between(
                x, low, high, color=SAMPLED, alpha=0.25, linewidth=0, label=f"{100 * ci_prob:g}% band"
            )
        if reference is not None:
            density = np.exp(predictive.log_predictive(as_rows(x[:, None]), _marginal(reference, place)))
            ax.plot(x, density, color=REFERENCE, linestyle="--", label="EM")
        ax.set(xlabel=plain(model.coords_["column"][place]), yticks=[])
    axes[0].set_ylabel("density")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def report_plots(
    sampled: GaussianMixture, reference: GaussianMixture, table: pd.DataFrame
) -> dict[str, Plot]:
    plots = {}
    if sampled._is_valid(sampled._posterior_draws()):
        if sampled.n_features_in_ > 1:
            plots["clusters"] = Plot(
                "The rows, by cluster",
                "Each ellipse holds 89% of a component. EM's (dashed) should lie among the posterior's draws.",
                lambda: plot_mixture(sampled, reference=reference),
            )
        plots["predictive"] = Plot(
            "Predictive density",
            "The data under the fitted density. Unlike the verdict, this shows whether the model suits the data.",
            lambda: plot_mixture_density(sampled, reference=reference),
        )
    return plots | posterior_plots(sampled, reference._reference(), table.index)
