"""Rank fitted models of the same data by their evidence or by leave-one-out prediction."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from bayeszoo.core import options, progress
from bayeszoo.core.errors import ConvergenceWarning, InputError, listing, warn
from bayeszoo.core.fingerprint import same
from bayeszoo.core.records import Array
from bayeszoo.estimators.rows import Encoded, RowEstimator

#: Above this Pareto shape, importance sampling cannot estimate a row's leave-one-out density.
MAX_PARETO_K = 0.7


def _leave_one_out(model: RowEstimator, rows: Encoded) -> tuple[Array, Array]:
    """Each row's ln p(row | the other rows), and its Pareto shape: 0 where the model has a closed form."""
    if (exact := model._exact_leave_one_out(rows)) is not None:
        return exact, np.zeros(len(rows))
    from arviz_stats.base import array_stats

    draws, parts = model._posterior_draws(), []
    with progress.task("Leaving out rows", len(rows)) as update:
        for block in model._row_blocks(draws, rows):
            pointwise = np.ascontiguousarray(model._log_likelihood(draws, rows.take(block)).T)
            # Rows of counts or labels mostly repeat, and smoothing is the cost.
            _, first, inverse = np.unique(pointwise[:, :8], axis=0, return_index=True, return_inverse=True)
            varies = np.ptp(pointwise[first], axis=1) > 0
            scores = np.stack([pointwise[first, 0], np.zeros(len(first))])
            if varies.any():
                scores[:, varies] = array_stats.loo(pointwise[first[varies], None, :])[:2]
            parts.append(scores[:, inverse])
            update(block.stop)
    elpd, shape = np.concatenate(parts, axis=1)
    return elpd, shape


def _sum_and_error(values: Array, weight: Array) -> tuple[float, float]:
    total, rows = float(values @ weight), weight.sum()
    return total, np.sqrt((values - total / rows) ** 2 @ weight * rows / max(rows - 1, 1))


def _by_loo(models: Mapping[Any, RowEstimator], data: Mapping[Any, Mapping[str, Any]]) -> pd.DataFrame:
    rows = {name: model._fitted_rows(**data.get(name, {})) for name, model in models.items()}
    first = next(iter(rows.values()))
    order = [
        model._fingerprint(replace(own, weight=own.weight * np.arange(len(own))))
        for model, own in zip(models.values(), rows.values(), strict=True)
    ]
    if not len(first) or not all(same(value, order[0]) for value in order):
        raise InputError(
            "Leave-one-out compares models row by row, so they need the same rows in the same order."
        )
    scores = {name: _leave_one_out(model, rows[name]) for name, model in models.items()}
    best = max((elpd for elpd, _ in scores.values()), key=lambda elpd: elpd @ first.weight)
    table = pd.DataFrame(
        [
            (
                *_sum_and_error(elpd, first.weight),
                *_sum_and_error(elpd - best, first.weight),
                int(np.sum(shape > MAX_PARETO_K)),
            )
            for elpd, shape in scores.values()
        ],
        list(models),
        ["elpd", "se", "elpd_diff", "dse", "unreliable_rows"],
    )
    if len(shaky := table.index[table["unreliable_rows"] > 0]):
        warn(
            ConvergenceWarning(
                f"Leave-one-out is unreliable for some rows under {listing(shaky)}: single rows sway the fit."
            )
        )
    return table.sort_values("elpd", ascending=False)


def compare(
    models: Mapping[Any, Any], by: str = "auto", data: Mapping[Any, Mapping[str, Any]] | None = None
) -> pd.DataFrame:
    """Rank fitted models, best first. Fits to different outcomes are refused.

    by: "evidence", "loo", or "auto": the evidence if every model has one.
    data: for leave-one-out on a loaded or updated model, its name mapped to `fit`'s arguments by name.

    The evidence gives the columns log_evidence, log_bayes_factor (against the best) and probability (under
    equal prior odds). Leave-one-out gives elpd and se, elpd_diff and dse against the best, and unreliable_rows.
    """
    options.one_of("by", by, ("auto", "evidence", "loo"))
    if not isinstance(models, Mapping) or not models:
        raise InputError("compare takes a dict of fitted models, such as {'full': a, 'diag': b}.")
    first = next(iter(models))
    for name, model in models.items():
        check_is_fitted(model)
        if not hasattr(model, "fingerprint_"):
            raise InputError(
                f"{name!r} has neither an evidence nor a likelihood for each row, so it cannot be ranked."
            )
        if not same(model.fingerprint_, models[first].fingerprint_):
            raise InputError(
                f"{name!r} and {first!r} were fitted to different data, so they cannot be compared."
            )
    if len({getattr(model, "_of_counts", False) for model in models.values()}) > 1:
        raise InputError(
            "A model of counts gives them probabilities, and a model of real numbers gives densities. Those are in "
            "different units, so the two cannot be compared."
        )
    lacking = [name for name, model in models.items() if not hasattr(model, "log_evidence_")]
    if by == "evidence" and lacking:
        raise InputError(
            f"{listing(lacking)} has no evidence, which needs an exact fit and a proper prior. Use by='loo'."
        )
    if by == "loo" or lacking:
        table = _by_loo(models, data or {})
    else:
        evidence = pd.Series([model.log_evidence_ for model in models.values()], list(models)).sort_values(
            ascending=False
        )
        table = pd.DataFrame(
            {
                "log_evidence": evidence,
                "log_bayes_factor": evidence - evidence.max(),
                "probability": softmax(evidence),
            }
        )
    table.insert(0, "rank", range(len(table)))
    return table
