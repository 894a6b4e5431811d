"""Score mixtures of several sizes and covariance types, by BIC and on held-out rows."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeszoo.analytic import mixture
from bayeszoo.core import options, progress
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import COVARIANCE_TYPES
from bayeszoo.core.mixture.parameters import as_components, count_parameters, make_prior
from bayeszoo.core.mixture.predictive import log_predictive
from bayeszoo.core.mixture.rows import as_rows, column_moments, informative
from bayeszoo.core.mixture.scales import measure
from bayeszoo.core.mixture.sweep import Rows
from bayeszoo.core.records import Array
from bayeszoo.estimators.mixture.inputs import TooFewRowsError, require_fit

if TYPE_CHECKING:
    from bayeszoo.estimators.mixture.estimator import GaussianMixture

FOLDS = 5
# Past this many rows one fold holds out enough, and by default only the first is used.
_MANY_ROWS = 20_000
# A surplus component creeps on for hundreds of iterations. These gains a row, and nats in all, decide nothing.
_COARSE_TOL, _NATS = 1e-4, 2.0


def _splits(rows: Rows, folds: int, used: int, rng: np.random.Generator) -> list[tuple[Rows, Rows]]:
    """Training and held-out rows. The copies that a whole-number weight stands for are dealt out one by one."""
    if np.all(rows.weights == 1) or np.any(rows.weights % 1):
        fold = rng.permutation(len(rows.weights)) % folds
        held = [rows.weights * (fold == number) for number in range(used)]
    else:
        held = list(rng.multinomial(rows.weights.astype(np.int64), np.full(folds, 1 / folds)).T[:used] * 1.0)
    return [
        (informative(rows._replace(weights=rows.weights - out)), informative(rows._replace(weights=out)))
        for out in held
        if out.any()
    ]


def _mean_and_error(values: Sequence[Array], splits: Sequence[tuple[Rows, Rows]]) -> tuple[float, float]:
    each, weights = np.concatenate(values), np.concatenate([held.weights for _, held in splits])
    mean = np.average(each, weights=weights)
    return mean, np.sqrt(np.average((each - mean) ** 2, weights=weights) / weights.sum())


def _distortion(train: Rows, held: Rows, size: int, seed: int) -> Array:
    """Each held-out row's squared distance, in column sds, from its nearest k-means centre."""
    from sklearn.cluster import KMeans

    centre, variance = column_moments(train)
    points, new = ((part.values - centre) / np.sqrt(variance) for part in (train, held))
    found = KMeans(size, n_init=3, random_state=seed).fit(points, sample_weight=train.weights)
    return found.transform(new).min(axis=1) ** 2


def score_components(
    model: "GaussianMixture",
    X: Any,
    counts: list[int],
    folds: int | None,
    rng: np.random.Generator,
    covariance_types: Sequence[str] | str | None = None,
    kmeans: bool = False,
    sample_weight: Any = None,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """One row for each candidate, and the criteria. A candidate that collapses has no scores."""
    read = model._read(model._complete(model._batch_of({"X": X, "sample_weight": sample_weight})), {})
    rows, columns, settings = (
        informative(as_rows(read.y, read.weight)),
        read.coords["column"],
        model._em_options(),
    )
    if covariance_types is None:
        # With one column there are only two structures: a variance each, or one for all.
        covariance_types = COVARIANCE_TYPES if len(columns) > 1 else ("full", "tied")
    names = [covariance_types] if isinstance(covariance_types, str) else covariance_types
    structures = [options.one_of("covariance_types", name, COVARIANCE_TYPES) for name in names]
    if not structures:
        raise InputError("covariance_types is empty. Leave it out to try them all.")
    require_fit(rows, min(counts), structures[0], columns)
    if kmeans and rows.gaps is not None:
        raise InputError("k-means cannot use rows with missing cells. Drop them, or leave kmeans=False.")
    total = rows.weights.sum()
    splits = _splits(rows, folds or FOLDS, folds or (FOLDS if len(rows.weights) <= _MANY_ROWS else 1), rng)

    def fit(part: Rows, size: int, structure: str, tol: float) -> mixture.Fit:
        require_fit(part, size, structure, columns)
        scales = measure(part, size, structure)
        prior = make_prior(model.prior, scales, size, structure)
        return mixture.fit(
            part,
            prior,
            scales,
            rng,
            None,
            settings["n_init"],
            settings["max_iter"],
            max(tol, settings["tol"]),
        )

    def held_out(train: Rows, held: Rows, size: int, structure: str) -> Array:
        estimate = fit(train, size, structure, _COARSE_TOL).estimate
        return log_predictive(held, as_components(structure, {name: v[None] for name, v in estimate.items()}))

    def scores(size: int, structure: str) -> dict[str, Any]:
        try:
            found = fit(rows, size, structure, min(_COARSE_TOL, _NATS / total))
        except (mixture.CollapseError, TooFewRowsError) as refusal:
            return {"collapsed": True, "note": str(refusal).split(". ")[0]}
        if found.collapsed:
            return {"collapsed": True, "note": "A component is empty or has no spread of its own"}
        penalty = count_parameters(structure, size, len(columns)) * np.log(total)
        row = {
            "log_likelihood": found.log_likelihood,
            "bic": penalty - 2 * found.log_likelihood,
            "collapsed": False,
        }
        try:
            mean, error = _mean_and_error([held_out(*split, size, structure) for split in splits], splits)
        except InputError:
            return row | {"note": "Too few rows to hold some out"}
        return row | {
            "held_out": mean,
            "held_out_se": error,
            "note": "" if found.converged else "EM did not converge",
        }

    table = []
    with progress.task("Comparing mixtures", len(counts) * len(structures)) as update:
        for size, structure in product(counts, structures):
            free = count_parameters(structure, size, len(columns))
            table.append(
                {"n_components": size, "covariance_type": structure, "n_parameters": free}
                | scores(size, structure)
            )
            update(len(table))
    shown = ["log_likelihood", "bic", "held_out", "held_out_se", "collapsed", "note"]
    frame = pd.DataFrame(table, columns=["n_components", "covariance_type", "n_parameters", *shown])
    if not kmeans:
        return frame, {"bic": "min", "held_out": "max"}
    fewest, seed = (
        min(len(np.unique(train.values[:10_000], axis=0)) for train, _ in splits),
        int(rng.integers(2**31)),
    )
    distortion = {
        size: _mean_and_error([_distortion(*split, size, seed) for split in splits], splits)[0]
        for size in counts
        if size <= fewest
    }
    frame.insert(frame.shape[1] - 2, "kmeans_distortion", frame["n_components"].map(distortion))
    return frame, {"bic": "min", "held_out": "max", "kmeans_distortion": "min"}
