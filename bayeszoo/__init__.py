"""Bayesian models that check their own answers.

Names are imported on first use, so that `import bayeszoo` is instant and exact fits never load PyMC.
"""

from importlib import import_module
from typing import Any

from bayeszoo.registry import CONCEPTS

_HOMES = {
    **{concept.estimator: f"estimators.{concept.module}" for concept in CONCEPTS.values()},
    "ConvergenceWarning": "core.errors",
    "DataWarning": "core.errors",
    "InputError": "core.errors",
    "Report": "checking.report",
    "assert_agrees": "checking.twins",
    "calibrate": "checking.calibration",
    "check": "checking.twins",
    "compare": "checking.ranking",
    "load": "estimators.base",
    "plot_mixture": "plots.mixture",
    "plot_mixture_density": "plots.mixture",
    "Factor": "core.factor",
    "MixtureGibbs": "models.mixture",
    "gaussian_mixture": "estimators.mixture.declaration",
    "plot_boundary": "plots.supervised",
    "plot_coefficients": "plots.design",
    "plot_fit": "plots.design",
    "plot_groups": "plots.groups",
    "plot_ranking": "plots.groups",
    "plot_shrinkage": "plots.groups",
    "plot_network": "plots.network",
    "plot_sweeps": "plots.lda",
    "plot_top_words": "plots.lda",
    "plot_topic_matching": "plots.lda",
    "plot_topic_mix": "plots.lda",
    "read_corpus": "io.corpus",
    "read_evidence": "io.network",
    "read_network": "estimators.network",
    "read_table": "io.table",
    "scan_table": "io.table",
    "select_components": "checking.selection",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("bayeszoo")
    if name not in _HOMES:
        raise AttributeError(f"module 'bayeszoo' has no attribute {name!r}")
    return getattr(import_module(f"bayeszoo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
