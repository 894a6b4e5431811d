"""The report's plots for logistic regression."""

from bayeszoo.plots.design import report_plots

__all__ = ["report_plots"]
