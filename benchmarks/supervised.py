"""Regression and classifiers beside hand-written PyMC models and scikit-learn.

python -m benchmarks.supervised [exact] [text] [linear] [logistic] [cold]
"""

import json
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import bayeszoo as bz
from bayeszoo.core.threads import serial_blas
from benchmarks.harness import best_time, fresh, least_ess, main, row, timed

ROWS = {"linear": 100_000, "logistic": 20_000}


def correlated(rows: int, columns: int = 20, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Standard columns, each correlated 0.9 with the next, and a linear predictor with an sd of 1.5."""
    rng = np.random.default_rng(seed)
    lags = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    X = rng.standard_normal((rows, columns)) @ np.linalg.cholesky(0.9**lags).T
    line = X @ rng.standard_normal(columns)
    return X, 0.5 + 1.5 * line / line.std()


def data(name: str, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    X, line = correlated(ROWS[name], seed=seed)
    rng = np.random.default_rng(seed + 100)
    if name == "linear":
        return X, line + rng.standard_normal(len(X))
    return X, (rng.logistic(size=len(X)) < line).astype(int)


def time_ours(name: str) -> None:
    """Print the effective draws a second of a process's first fit, and of a refit to new data."""
    import nutpie  # noqa: F401  (neither side's time includes importing these two)
    import pymc  # noqa: F401

    cls, rates = {"linear": bz.LinearRegression, "logistic": bz.LogisticRegression}[name], []
    for seed in (0, 1):
        X, y = data(name, seed)
        seconds, model = timed(lambda: cls(method="nuts", random_state=0).fit(X, y))  # noqa: B023
        rates.append(least_ess(model.idata_) / seconds)
    print(json.dumps(rates))


def time_peer(name: str, **nuts: Any) -> None:
    """Print the hand-written model's effective draws a second.

    It runs two full chains on two cores. Four would take twice as long for twice the draws, and compile no
    longer, so the time of everything but the sampler is halved.
    """
    import nutpie  # noqa: F401
    import pymc as pm

    X, y = data(name)

    def run() -> Any:
        with pm.Model():
            line = pm.Normal("intercept", 0, 2.5) + pm.Data("X", X) @ pm.Normal(
                "coef", 0, 2.5, shape=X.shape[1]
            )
            if name == "linear":
                pm.Normal("y", line, pm.HalfNormal("sigma", 2.5), observed=pm.Data("seen", y))
            else:
                pm.Bernoulli("y", logit_p=line, observed=pm.Data("seen", y))
            lengths = {"draws": 1000, "tune": 400, "chains": 2, "cores": 2, "blas_cores": None}
            return pm.sample(**lengths, nuts_sampler="nutpie", nuts=nuts, random_seed=0, quiet=True)

    with serial_blas():  # Each chain has a core, so BLAS's own threads would only slow it.
        seconds, idata = timed(run)
    sampling = idata["posterior"].attrs["sampling_time"]
    print(json.dumps(least_ess(idata) / (sampling + (seconds - sampling) / 2)))


def _in_new_process(call: str, cold: bool = False) -> Any:
    return fresh(f"from benchmarks.supervised import *\n{call}", cold).result


def _sampling(name: str, targets: tuple[float | None, float | None]) -> None:
    """Beside the peer with nutpie's defaults, and with the low-rank mass matrix that suits correlated columns."""
    # Both sides fill their disk caches first.
    _in_new_process(f"ROWS[{name!r}] = 500; time_ours({name!r}); time_peer({name!r})")
    first, refit = _in_new_process(f"time_ours({name!r})")
    peer = _in_new_process(f"time_peer({name!r})")
    tuned = _in_new_process(f"time_peer({name!r}, adaptation='low_rank')")
    work = f"{name.capitalize()}, {ROWS[name]:,} rows"
    row(work, first, peer, "ESS/s", targets[0], higher=True)
    row(f"{work}, refit", refit, peer, "ESS/s", targets[1], higher=True)
    row(f"{work}, peer with a low-rank mass matrix", first, tuned, "ESS/s", higher=True)


def linear() -> None:
    _sampling("linear", (100, 500))


def logistic() -> None:
    _sampling("logistic", (8, None))


def cold() -> None:
    """A first fit with empty compile caches, beside the same with warm ones."""
    for name in ROWS:
        empty, warm = (_in_new_process(f"time_ours({name!r})", cold)[0] for cold in (True, False))
        row(f"{name.capitalize()}, cold caches beside our own warm ones", empty, warm, "ESS/s", higher=True)


def _peak(work: Callable[[], Any]) -> float:
    """Megabytes allocated at the peak, beyond the input."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def _beside(
    work: str, ours: Any, peer: Any, X: Any, y: np.ndarray, peer_X: Any = None, target: float | None = 2
) -> None:
    """Time a fit and the predictions with their uncertainty, and require that the two give the same answers."""

    def run(model: Any, X: Any) -> Callable[[], np.ndarray]:
        if hasattr(model, "predict_proba"):
            return lambda: model.fit(X, y).predict_proba(X)
        return lambda: model.fit(X, y).predict(X, return_std=True)[0]

    both = run(ours, X), run(peer, X if peer_X is None else peer_X)
    if (gap := np.abs(both[0]() - both[1]()).mean()) > 1e-3:
        raise AssertionError(f"{work}: the answers differ by {gap:.2g} on average.")
    row(work, *map(best_time, both), "s", target)
    row(f"{work}, peak memory", *map(_peak, both), "MB", target and 1)


def exact() -> None:
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
    from sklearn.linear_model import BayesianRidge
    from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB

    X, line = correlated(1_000_000)
    y = line + np.random.default_rng(1).standard_normal(len(X))
    label = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    _beside("`BayesianRidge`", bz.LinearRegression(), BayesianRidge(), X, y)
    _beside(
        "`QuadraticDiscriminantAnalysis`",
        bz.GaussianDiscriminant(),
        QuadraticDiscriminantAnalysis(),
        X,
        label,
    )
    _beside("`GaussianNB`", bz.NaiveBayes(), GaussianNB(), X, label)
    codes = np.digitize(X, [-1, -0.3, 0.3, 1])
    _beside("`CategoricalNB`", bz.NaiveBayes(kinds="categorical"), CategoricalNB(), codes, label)
    frame = pd.DataFrame(
        {f"x{j}": pd.Categorical.from_codes(c, list("abcde")) for j, c in enumerate(codes.T)}
    )
    _beside("`CategoricalNB`, ours from a DataFrame", bz.NaiveBayes(), CategoricalNB(), frame, label, codes)
    _beside("`BernoulliNB`", bz.NaiveBayes(), BernoulliNB(), (X > 0).astype(float), label, target=None)


def text() -> None:
    """100,000 documents of 200 words from 50,000, in 20 classes."""
    from sklearn.naive_bayes import MultinomialNB

    rng, documents, length, vocabulary = np.random.default_rng(0), 100_000, 200, 50_000
    label = rng.integers(20, size=documents)
    words = (vocabulary ** rng.random((documents, length))).astype(np.int32)
    words[:, :40] = (words[:, :40] + 997 * label[:, None]) % vocabulary
    starts = np.arange(documents + 1, dtype=np.int32) * length
    X = sparse.csr_array((np.ones(words.size), words.ravel(), starts), (documents, vocabulary))
    X.sum_duplicates()
    _beside("`MultinomialNB`", bz.NaiveBayes(), MultinomialNB(), X, label, target=None)


if __name__ == "__main__":
    main(exact, text, linear, logistic, cold)
