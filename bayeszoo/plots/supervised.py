"""Decision boundaries, and the rows that figures of supervised models are drawn from."""

import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import clone

from bayeszoo.core.errors import ConvergenceWarning, InputError, nearest
from bayeszoo.estimators import inputs
from bayeszoo.estimators.inputs import Batch, as_label
from bayeszoo.estimators.logistic_regression import LogisticRegression
from bayeszoo.estimators.supervised.classifier import Classifier
from bayeszoo.estimators.supervised.columns import kinds_of
from bayeszoo.plots.style import COLOURS, DATA, Plot, plain, styled
from bayeszoo.plots.twins import twin_plots

_POINTS = 2000
_REFIT_ROWS = 20_000
_STEPS = 120


def rows_of(model: Any, X: Any = None, y: Any = None) -> Batch:
    """The given rows, or else those that the fit refers to."""
    batch = model._batch if X is None else model._batch_of({"X": X, "y": y})
    if batch is None:
        raise InputError("An unfitted, loaded or updated model does not hold its rows. Pass X and y.")
    if sparse.issparse(batch["X"]):
        raise InputError("This plot needs X as a DataFrame or a dense array.")
    return batch


def some(batch: Batch, most: int = _POINTS) -> Batch:
    """At most so many rows, the same ones every time."""
    if len(batch) <= most:
        return batch
    return batch.take(np.sort(np.random.default_rng(0).choice(len(batch), most, replace=False)))


def number_columns(X: pd.DataFrame, wanted: Sequence[Any] | None = None) -> list[Any]:
    """The columns of numbers that vary, or the wanted ones among those."""
    found = [
        name
        for name, kind in zip(X.columns, kinds_of(X), strict=True)
        if kind == "number" and X[name].nunique() > 1
    ]
    for name in wanted or ():
        if name not in found:
            raise InputError(f"{name!r} is not a column of numbers that vary. {nearest(name, found)}")
    return list(wanted or found)


def _most_telling(X: pd.DataFrame, y: pd.Series) -> list[Any]:
    """The two columns with the largest share of their variance between the classes, in their own order."""
    between = X.groupby(y.to_numpy()).transform("mean").var() / X.var()
    return [name for name in X.columns if name in between.nlargest(2).index]


def _on(model: Any, batch: Batch) -> Any:
    """The model if it was fitted to just these columns, or else a copy that is."""
    if model.__sklearn_is_fitted__() and set(model.schema_.names) == set(map(as_label, batch["X"].columns)):
        return model
    # Options that speak of the other columns no longer apply.
    reset = {name: None for name in ("formula", "kinds", "prior") if name in model.get_params()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return clone(model).set_params(method="analytic", **reset).fit(**some(batch, _REFIT_ROWS).tables)


@styled()
def plot_boundary(*models: Any, X: Any = None, y: Any = None, columns: Sequence[Any] | None = None) -> Figure:
    """Classifiers side by side over two columns: colour for the likeliest class, fading as it grows uncertain.

    A single generative classifier gets logistic regression beside it. A model with other columns too is fitted
    again to these two, on at most 20,000 rows. X and y default to the first model's rows, and `columns` to the
    two that best tell the classes apart.
    """
    if not models or not all(isinstance(model, Classifier) for model in models):
        raise InputError(
            "plot_boundary takes one or more of bayeszoo's classifiers, then X=, y= and columns=."
        )
    batch = some(rows_of(models[0], X, y), _REFIT_ROWS)
    label = batch.column("y")
    chosen = number_columns(batch["X"], columns)
    if len(chosen) < 2 or (columns is not None and len(chosen) != 2):
        raise InputError("A boundary is drawn over exactly two columns of numbers.")
    frame = batch["X"][chosen].astype(float)
    batch = Batch(
        batch.tables | {"X": frame[chosen if columns else _most_telling(frame, label)], "y": label}
    ).complete("drop")
    if len(models) == 1 and not isinstance(models[0], LogisticRegression):
        models = (*models, LogisticRegression(random_state=0))

    shown, names = some(batch), batch["X"].columns
    points, classes = inputs.real(shown["X"], "X"), shown["y"].map(as_label).to_numpy()
    low, high = points.min(axis=0), points.max(axis=0)
    across, up = np.linspace(low - 0.1 * (high - low), high + 0.1 * (high - low), _STEPS).T
    mesh = pd.DataFrame(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2), columns=names)
    figure, axes = plt.subplots(
        1, len(models), figsize=(2.8 * len(models) + 0.8, 3.6), sharex=True, sharey=True, squeeze=False
    )
    for ax, model in zip(axes[0], models, strict=True):
        fitted = _on(model, batch)
        p = fitted.predict_proba(mesh).reshape(_STEPS, _STEPS, -1)
        count = p.shape[-1]
        colours = np.array([to_rgb(COLOURS[k % len(COLOURS)]) for k in range(count)])
        certainty = (p.max(axis=-1) - 1 / count) / max(1 - 1 / count, 0.5)
        image = np.dstack([colours[p.argmax(axis=-1)], 0.3 * certainty.clip(0, 1)])
        ax.imshow(
            image,
            origin="lower",
            extent=(*across[[0, -1]], *up[[0, -1]]),
            aspect="auto",
            interpolation="bilinear",
        )
        for k, name in enumerate(fitted.coords_["class"]):
            lead = np.log(p[..., k] + 1e-300) - np.log(
                np.delete(p, k, axis=-1).max(axis=-1, initial=0) + 1e-300
            )
            if lead.min() < 0 < lead.max():
                ax.contour(across, up, lead, [0], colors=DATA, linewidths=0.8)
            ax.scatter(
                *points[classes == name].T,
                s=9,
                color=colours[k],
                linewidths=0,
                label=plain(name, 20),
                rasterized=True,
            )
        variant = getattr(model, "covariance_type", None)
        ax.set(title=type(model).__name__ + (f" ({variant})" if variant else ""), xlabel=plain(names[0]))
    axes[0, 0].set_ylabel(plain(names[1]))
    if len(drawn := axes[0, 0].get_legend_handles_labels()[0]) <= len(COLOURS):
        figure.legend(handles=drawn, loc="outside lower center", ncols=4, markerscale=2)
    return figure


def _can_draw_boundary(model: Any) -> bool:
    """Whether a fit holds rows of a few classes, with two columns of numbers."""
    if model._batch is None or sparse.issparse(model._batch["X"]):
        return False
    batch = some(model._batch, _REFIT_ROWS).complete("drop")
    return 1 < batch.column("y").nunique() <= len(COLOURS) and len(number_columns(batch["X"])) > 1


def report_plots(sampled: Any, reference: Any, table: pd.DataFrame) -> dict[str, Plot]:
    """For a generative classifier: the usual plots, then the decision boundary beside logistic regression's."""
    plots = twin_plots(sampled, reference, table)
    if _can_draw_boundary(reference):
        caption = (
            "The likeliest class given just these two columns; the colour fades where that is uncertain."
        )
        plots["boundary"] = Plot("Decision boundary", caption, lambda: plot_boundary(reference))
    return plots
