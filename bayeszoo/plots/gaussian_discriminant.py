"""The report's plots for the Gaussian discriminant."""

from typing import Any

import pandas as pd

from bayeszoo.plots.style import Plot
from bayeszoo.plots.supervised import can_draw_boundary, plot_boundary
from bayeszoo.plots.twins import twin_plots


def report_plots(sampled: Any, reference: Any, table: pd.DataFrame) -> dict[str, Plot]:
    """The usual plots, then the decision boundary beside logistic regression's."""
    plots = twin_plots(sampled, reference, table)
    if can_draw_boundary(reference):
        caption = (
            "The likeliest class given just these two columns; the colour fades where that is uncertain."
        )
        plots["boundary"] = Plot("Decision boundary", caption, lambda: plot_boundary(reference))
    return plots
