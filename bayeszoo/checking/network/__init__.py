"""Checks on networks: of the nodes' posterior where the tables are given, and of the tables where there are rows."""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd
from sklearn.base import clone

from bayeszoo.checking.network.gaps import compare_with_em
from bayeszoo.checking.network.nodes import compare_nodes, node_draws
from bayeszoo.checking.report import Report
from bayeszoo.checking.twins import compare_twins, judge
from bayeszoo.core.errors import ConvergenceWarning, InputError
from bayeszoo.estimators.network import MarkovRandomField
from bayeszoo.estimators.network.bayesian import is_evidence
from bayeszoo.registry import CONCEPTS


def check(
    model: Any, *args: Any, idata: Any = None, names: Mapping[str, str] | None = None, **kwargs: Any
) -> Report:
    """With rows, check the tables. Otherwise check the nodes given `evidence`, `soft` and `do`, as in a query."""
    rows = args[0] if args else kwargs.get("X")
    if isinstance(model, MarkovRandomField) or is_evidence(rows):
        field = model._as_field(kwargs.pop("do", None))
        field.set_params(method="analytic", chains=field._sampler_settings()[0].chains)
        field.fit(*args, **kwargs)
        draws = None if idata is None else node_draws(field, idata, names)
        report = judge(field, "gibbs", draws, None, compare_nodes)
        report.tables["Exact probabilities"] = pd.DataFrame(
            {"probability": field.solution_}, field._layout.quantities
        )
        if field.question_.network.field.directed:
            report.concept = CONCEPTS["bayesian-network"]
        return report
    if asked := kwargs.keys() & {"evidence", "soft", "do"}:
        raise InputError(
            f"Give rows, to check the tables, or {asked.pop()}, to check a query. For both, fit the network first."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The verdict says it.
        reference = clone(model).set_params(method="analytic", chains=model.chains or 4).fit(*args, **kwargs)
    sampler = model.method if model._chosen_method() != "analytic" else reference._sampler()
    return judge(
        reference, sampler, idata, names, compare_with_em if len(reference._cases.gaps) else compare_twins
    )
