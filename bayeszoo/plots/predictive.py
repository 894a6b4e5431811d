"""The posterior predictive check: the data beside data simulated from the fit."""

from typing import Any

import arviz_plots as azp
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array
from bayeszoo.estimators.rows import Encoded, RowEstimator
from bayeszoo.plots.style import DATA, SAMPLED, Plot, grid, panel_title, plain

_ROWS, _DRAWS, _COLUMNS, _FEW = 2000, 200, 4, 40


def _some_rows(rows: Encoded, rng: np.random.Generator) -> Encoded:
    """The rows as their weights repeat them, or a sample of those."""
    total = rows.weight.sum()
    if total <= _ROWS and np.all(rows.weight == np.rint(rows.weight)):
        return rows.take(np.repeat(np.arange(len(rows)), rows.weight.astype(int)))
    # Systematic sampling adds far less noise than sampling with replacement, which would look like misfit.
    size = int(np.clip(total, 1, _ROWS))
    order = rng.permutation(len(rows))
    return rows.take(
        order[np.searchsorted(rows.weight[order].cumsum(), (np.arange(size) + 0.5) * total / size)]
    )


def _figure(model: Any, rows: Encoded, kind: str) -> Figure:
    rng = np.random.default_rng(model.seed_)
    name, inner = model._observed(rows)
    simulated: Array = model._simulate(model._posterior_draws(_DRAWS, rng), rows, rng).reshape(
        _DRAWS, len(rows), -1
    )
    observed = rows.y.reshape(len(rows), -1).astype(simulated.dtype)
    titles = (model.coords_[inner[0]] if inner else model.columns_.get(name, (name,)))[:_COLUMNS]
    keys = [f"v{k}" for k in range(len(titles))]
    tree = xr.DataTree.from_dict(
        {
            "observed_data": xr.Dataset(
                {key: ("row", observed[:, k]) for k, key in enumerate(keys)}, {"row": range(len(rows))}
            ),
            "posterior_predictive": xr.Dataset(
                {key: (("chain", "draw", "row"), simulated[None, :, :, k]) for k, key in enumerate(keys)},
                {"chain": [0], "draw": range(_DRAWS), "row": range(len(rows))},
            ),
        }
    )
    layout = grid(len(keys))
    if kind == "interval":
        collection = azp.plot_ppc_interval(
            tree, ci_probs=(0.5, 0.89), visuals={"xlabel": False, "ylabel": False}, **layout
        )
    elif kind == "rootogram":
        visuals = {"xlabel": False, "ylabel": False, "title": False, "predictive_markers": {"color": SAMPLED}}
        collection = azp.plot_ppc_rootogram(tree, yscale="linear", visuals=visuals, **layout)
    else:
        visuals = {
            "title": False,
            "observed_dist": {"color": DATA},
            "predictive_dist": {"color": SAMPLED, "rasterized": True},
        }
        collection = azp.plot_ppc_dist(tree, kind=kind, num_samples=30, visuals=visuals, **layout)
    for key, title in zip(keys, titles, strict=True):
        ax = collection.get_target(key, {})
        ax.set_title(panel_title(title))
        if kind in ("interval", "rootogram"):
            ax.set(xlabel="row" if kind == "interval" else "", ylabel="")
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        if kind == "rootogram":
            shares = np.array(MaxNLocator(5).tick_values(0, ax.get_ylim()[1] / len(rows))[:-1])
            ax.set_yticks(shares * len(rows), [f"{100 * share:g}%" for share in shares])
            ax.set_ylabel("share of rows")
        if kind == "interval" and "group" in rows.coords and len(rows) <= 12:
            ax.set_xticks(range(len(rows)), [plain(rows.coords["group"][g], 12) for g in rows.group])
            ax.set_xlabel("")
        if kind == "rootogram" and not inner and (classes := model._outcome_labels(rows)):
            ax.set_xticks(
                range(len(classes)), [plain(label, 16) for label in classes], rotation=45 * (len(classes) > 4)
            )
            ax.set_xlim(-0.5, len(classes) - 0.5)
    return collection.get_viz("figure")


def predictive_plots(model: Any) -> dict[str, Plot]:
    """The check that suits the outcome; none for a model that no longer holds its rows."""
    if not isinstance(model, RowEstimator) or (model.trace_ and not np.isfinite(model._series()).all()):
        return {}
    try:
        rows = model._fitted_rows()
    except InputError:
        return {}
    if not rows.weight.sum():
        return {}
    total, rows = rows.weight.sum(), _some_rows(rows, np.random.default_rng(model.seed_))
    try:
        whole = model._simulate(model._posterior_draws(2), rows, np.random.default_rng(0)).dtype.kind in "iu"
    except ValueError:  # Supplied draws may lie outside the support.
        return {}
    if whole and rows.y.max() < _FEW and (len(rows) > _FEW or rows.y.max() <= 1 or not np.ndim(rows.given)):
        kind, caption = (
            "rootogram",
            "The share of rows with each outcome (black), and the fit's 89% intervals for that.",
        )
    elif len(rows) <= _FEW:
        kind, caption = "interval", "Each row's outcome (black), and the fit's 50% and 89% intervals for it."
    else:
        smooth = not whole and np.all(np.nanstd(rows.y, axis=0) > 0)
        kind, caption = (
            "kde" if smooth else "ecdf",
            "The data (black) among data sets simulated from the fit.",
        )
    if total > _ROWS:
        caption += f" It uses a random {_ROWS:,} of the {total:,.0f} rows."
    if kind == "rootogram" and rows.y.ndim == 1 and model._outcome_labels(rows):
        caption += " Any fit that learns the labels' shares matches them, so this shows only gross errors."
    else:
        caption += " Unlike the verdict, this shows whether the model suits the data."
    return {"predictive": Plot("Posterior predictive check", caption, lambda: _figure(model, rows, kind))}
