"""ArviZ figures with one small panel for each quantity, under titles that may be any text."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import arviz_plots as azp
import numpy as np
import xarray as xr
from arviz_stats.ecdf_utils import ecdf_pit
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.core.records import Array
from bayeszoo.plots.style import DATA, grid, panel_title


def as_tree(values: Array) -> xr.DataTree:
    """Draws (panel, chain, draw) as a posterior with one variable for each panel."""
    coords = {"chain": np.arange(values.shape[1]), "draw": np.arange(values.shape[2])}
    variables = {f"v{k}": (("chain", "draw"), panel) for k, panel in enumerate(values)}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords)})


def titled_axes(collection: Any, names: Sequence[object]) -> list[Any]:
    """The axes of a plot of `as_tree`, under their quantities' names."""
    axes = [collection.get_target(f"v{k}", {}) for k in range(len(names))]
    for ax, name in zip(axes, names, strict=True):
        ax.set_title(panel_title(name))
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    return axes


@cache
def _band(size: int) -> tuple[Array, ...]:
    """ArviZ's plot does not draw the band, but ArviZ can simulate it."""
    return ecdf_pit(np.linspace(0, 1, size), 0.99, 500)


def uniformity_figure(values: Array, names: Sequence[object], label: str) -> Figure:
    """The ECDF of independent values (panel, n) less the uniform one, in a simultaneous 99% band."""
    hidden = dict.fromkeys(["title", "xlabel", "ylabel", "p_value_text", "suspicious_points"], False)
    collection = azp.plot_ecdf_pit(
        as_tree(values[:, None].clip(1e-12, 1 - 1e-12)), group="posterior", visuals=hidden, **grid(len(names))
    )
    x, _, lower, upper = _band(values.shape[1])
    axes = titled_axes(collection, names)
    reach = 1.05 * max(
        np.max(upper - x), *(np.abs(line.get_ydata()).max() for ax in axes for line in ax.lines)
    )
    for ax in axes:
        ax.fill_between(x, lower - x, upper - x, color=DATA, alpha=0.1, linewidth=0, rasterized=True)
        ax.set(xlabel=label, ylim=(-reach, reach))
    return collection.get_viz("figure")
