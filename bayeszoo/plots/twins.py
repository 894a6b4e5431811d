"""ArviZ plots of a sampler's draws against the reference, for the worst few quantities."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import arviz_plots as azp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayeszoo.core.diagnostics import mixing
from bayeszoo.core.records import Array
from bayeszoo.core.reference import Reference
from bayeszoo.core.threads import blocks
from bayeszoo.estimators.layout import FlatMarginals
from bayeszoo.plots.panels import as_tree, titled_axes, uniformity_figure
from bayeszoo.plots.predictive import predictive_plots
from bayeszoo.plots.style import REFERENCE, SAMPLED, Plot, grid

PANELS = 4


@dataclass(frozen=True)
class _Panels:
    """Draws (panel, chain, draw) of the quantities at `places` among all of a model's."""

    names: list[str]
    series: Array
    places: Array
    marginals: FlatMarginals

    def cdf(self, x: Array) -> Array:
        """The reference's CDF at x, (panel, k)."""
        result = np.empty(x.shape)
        size = len(self.marginals.mean())
        for part in blocks(x.shape[1], max(1, 2_000_000 // size)):
            full = np.full((x[:, part].shape[1], size), np.nan)
            full[:, self.places] = x[:, part].T
            result[:, part] = self.marginals.cdf(full)[:, self.places].T
        return result


def _density(panels: _Panels) -> Figure:
    # A density estimate over a heavy tail's whole range would be a spike, so far draws are left out of both curves.
    least, lower, upper, most = np.quantile(panels.series, [0, 0.25, 0.75, 1], axis=(1, 2))
    reach = np.where(upper > lower, 4 * (upper - lower), np.inf)
    low, high = np.maximum(least, lower - reach), np.minimum(most, upper + reach)
    inside = (panels.series >= low[:, None, None]) & (panels.series <= high[:, None, None])
    hidden = dict.fromkeys(["credible_interval", "point_estimate", "point_estimate_text", "title"], False)
    visuals = hidden | {
        "dist": {"color": SAMPLED, "label": "sampled"},
        "face": {"color": SAMPLED, "alpha": 0.15},
    }
    collection = azp.plot_dist(
        as_tree(np.where(inside, panels.series, np.nan)),
        kind="kde",
        visuals=visuals,
        **grid(len(panels.names)),
    )
    # Widen the view to the reference, which a wrong sampler may have missed.
    middle = panels.marginals.mean()[panels.places]
    sd = panels.marginals.std()[panels.places]
    apart = (np.abs(middle - (lower + upper) / 2) > 0.5 * sd) | (sd > 2 * panels.series.std(axis=(1, 2)))
    apart &= np.isfinite(sd) & (sd < 100 * (high - low))
    x = np.linspace(
        np.where(apart, np.fmin(low, middle - 3 * sd), low),
        np.where(apart, np.fmax(high, middle + 3 * sd), high),
        161,
    ).T
    density = np.diff(panels.cdf(x)) / np.diff(x) / inside.mean(axis=(1, 2))[:, None]
    axes = titled_axes(collection, panels.names)
    for ax, points, curve, mean in zip(axes, x, density, middle, strict=True):
        if curve.max() > 0 and np.count_nonzero(curve) > 1:
            ax.plot((points[1:] + points[:-1]) / 2, curve, color=REFERENCE, linestyle="--", label="reference")
        else:
            ax.axvline(mean, color=REFERENCE, linestyle="--", label="reference")
    axes[0].legend(handlelength=1.5)
    return collection.get_viz("figure")


def _ecdf(panels: _Panels) -> Figure:
    # The band is for independent draws, so keep about one draw in two autocorrelation times.
    folded = np.abs(panels.series - np.median(panels.series, axis=(1, 2), keepdims=True))
    ess = np.fmin.reduce([mixing(panels.series).ess, mixing(folded).ess], axis=None, initial=2000)
    flat = panels.series.reshape(len(panels.series), -1)
    kept = flat[:, np.linspace(0, flat.shape[1] - 1, min(flat.shape[1], max(int(ess / 2), 20))).astype(int)]
    return uniformity_figure(panels.cdf(kept), panels.names, "reference CDF")


def _trace(panels: _Panels) -> Figure:
    step = max(1, panels.series.shape[2] // 250)
    tree = as_tree(panels.series).isel(draw=slice(None, None, step))
    visuals = {
        "title": False,
        "xlabel": False,
        "trace": {"linewidth": 0.6, "alpha": 0.8},
        "ticklabels": False,
    }
    collection = azp.plot_trace(tree, visuals=visuals, **grid(len(panels.names)))
    for ax in titled_axes(collection, panels.names):
        ax.set_xlabel("draw")
    return collection.get_viz("figure")


def _rank(panels: _Panels) -> Figure:
    step = max(1, panels.series.shape[2] // 250)
    collection = azp.plot_rank(
        as_tree(panels.series[..., ::step]),
        envelope_prob=0.99,
        visuals={"title": False, "xlabel": False, "remove_axis": False, "ecdf_lines": {"linewidth": 0.9}},
        **grid(len(panels.names)),
    )
    for ax in titled_axes(collection, panels.names):
        ax.set_xlabel("fractional rank")
    return collection.get_viz("figure")


def posterior_plots(sampled: Any, reference: Reference, worst: pd.Index) -> dict[str, Plot]:
    """Density, ECDF difference, trace and rank plots for the first few named quantities that have finite draws."""
    series, quantities = sampled._series(), sampled._layout.quantities
    place = {name: k for k, name in enumerate(quantities)}
    candidates = (place[name] for name in worst if name in place)
    places = np.fromiter(islice((k for k in candidates if 0 < np.ptp(series[k]) < np.inf), PANELS), int)
    if not len(places):
        return {}
    marginals = FlatMarginals(sampled._layout, reference.marginals)
    panels = _Panels(list(quantities[places]), series[places].astype(float), places, marginals)
    which = f" These are the worst {len(places)} of {len(worst):,}." if len(worst) > len(places) else ""
    expected = (
        "should lie on the sampled density"
        if reference.tolerance is None
        else "is approximate: its centre should be near that of the draws, but its width may differ"
    )
    plots = {
        "density": Plot(
            "Posterior density",
            f"The reference (dashed) {expected}.{which}",
            lambda: _density(panels),
        ),
        "ecdf": Plot(
            "ECDF difference",
            "The share of thinned draws below each quantile of the reference, less what it should be. "
            "A correct sampler stays inside the band 99 times in 100.",
            lambda: _ecdf(panels),
        ),
        "trace": Plot(
            "Trace",
            "Each chain's draws, thinned. The chains should overlap and show no drift.",
            lambda: _trace(panels),
        ),
        "rank": Plot(
            "Ranks",
            "Each chain's ranks among all draws, as a difference from uniform. "
            "Chains that mix stay near zero; marks show where one strays (p below 0.01).",
            lambda: _rank(panels),
        ),
    }
    if reference.tolerance is not None:
        del plots["ecdf"]
    if series.shape[1] < 2 or series.shape[2] < 100:
        del plots["rank"]
    return {name: replace(plot, diagnostic=True) for name, plot in plots.items()}


def twin_plots(sampled: Any, reference: Any, table: pd.DataFrame, **own: Plot) -> dict[str, Plot]:
    """A report's usual plots. A concept's `report_plots` takes the same arguments, and may add its `own`."""
    usual = posterior_plots(sampled, reference._reference(), table.index)
    return usual | own | predictive_plots(sampled)
