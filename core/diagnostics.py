"""Effective sample size and R-hat for many quantities at once.

The estimators are those of Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021), and tests hold them to
ArviZ's. ArviZ takes milliseconds for each quantity, which on these models is longer than the sampling.
Every function takes series shaped (quantity, chain, draw).
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numba import njit
from scipy.special import ndtri

from bayeszoo.core.records import Array, record
from bayeszoo.core.threads import blocks, thread_map

MAX_R_HAT = 1.01
MIN_ESS = 400


def as_series(draws: Array) -> Array:
    """View draws shaped (chain, draw, ...) as series shaped (quantity, chain, draw)."""
    return np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _autocovariance(centred: Array, lag: int) -> float:
    total = 0.0
    for chain in centred:
        early, late = chain[: chain.size - lag], chain[lag:]
        for i in range(late.size):
            total += early[i] * late[i]
    return total / centred.size


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _mix(halves: Array, ess: Array, r_hat: Array, with_ess: bool) -> None:
    """Geyer's initial monotone sequence, summed lag by lag so that a well-mixed chain stops after a few."""
    _, chains, n = halves.shape
    centred = np.empty((chains, n))
    for k, series in enumerate(halves):
        first = second = 0.0
        for c in range(chains):
            mean = 0.0
            for i in range(n):
                mean += series[c, i] - series[0, 0]
            mean /= n
            for i in range(n):
                centred[c, i] = series[c, i] - series[0, 0] - mean
            first += mean
            second += mean * mean
        variance = _autocovariance(centred, 0)
        within = variance * n / (n - 1)
        overall = variance + max(second - first * first / chains, 0.0) / (chains - 1)
        r_hat[k] = np.sqrt(overall / within)
        if not with_ess or not overall > 0:
            continue
        time, last, lag = -1.0, np.inf, 0
        while lag < n - 2:
            even = 1.0 if lag == 0 else 1 - (within - _autocovariance(centred, lag)) / overall
            pair = even + 1 - (within - _autocovariance(centred, lag + 1)) / overall
            if pair <= 0:
                time += max(even, 0.0)
                break
            last = min(last, pair)
            # Past this lag the chain is useless anyway: let the rest persist and spare the quadratic cost.
            if lag >= 2000:
                time += last * (n - lag)
                break
            time += 2 * last
            lag += 2
        ess[k] = chains * n / max(time, 1 / np.log10(chains * n))


@dataclass(frozen=True)
class Mixing:
    """Both are NaN for a series that never changes, is not finite, or has chains of under 8 draws."""

    ess: Array
    r_hat: Array


def _halves(series: Array) -> Array:
    count, chains, draws = series.shape
    if draws % 2:
        series = np.delete(series, draws // 2, axis=2)
    return np.ascontiguousarray(series, dtype=float).reshape(count, 2 * chains, draws // 2)


def mixing(series: Array, with_ess: bool = True) -> Mixing:
    """The effective sample size for the mean of each series, and its split R-hat."""
    result = Mixing(np.full(len(series), np.nan), np.full(len(series), np.nan))
    if series.shape[2] >= 8:
        _mix(_halves(series), result.ess, result.r_hat, with_ess)
    return result


@lru_cache(4)
def _scores_of_ranks(size: int) -> Array:
    """Blom's normal scores for the ranks 1, 1.5, 2, ..., size."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 0.375) / (size + 0.25))


@njit(cache=True, nogil=True)
def _score(values: Array, order: Array, table: Array, scores: Array) -> None:
    for k in range(len(values)):
        start, size = 0, values.shape[1]
        while start < size:
            stop = start + 1
            while stop < size and values[k, order[k, stop]] == values[k, order[k, start]]:
                stop += 1
            for i in range(start, stop):
                scores[k, order[k, i]] = table[start + stop - 1]
            start = stop


def _rank_normalised(values: Array, order: Array) -> Array:
    scores = np.empty_like(values)
    _score(values, order, _scores_of_ranks(values.shape[1]), scores)
    return scores


@record("diagnostics")
class Diagnostics:
    """ArviZ's convergence columns, one value for each quantity."""

    mcse_mean: Array
    ess_bulk: Array
    ess_tail: Array
    r_hat: Array


def _diagnose(series: Array) -> Array:
    values = np.array(series, dtype=float, order="C").reshape(len(series), -1)
    order = np.argsort(values)
    places = np.array([0.05, 0.5, 0.5, 0.95]) * (values.shape[1] - 1) + [0, 0, 0.5, 0]
    low, below, above, high = np.take_along_axis(values, order[:, places.astype(int)], 1).T[..., None]
    folded = np.abs(values - (below + above) / 2)

    def mix(flat: Array, with_ess: bool = True) -> Mixing:
        return mixing(flat.reshape(series.shape), with_ess)

    bulk = mix(_rank_normalised(values, order))
    spread = mix(_rank_normalised(folded, np.argsort(folded)), with_ess=False)
    columns = [
        values.std(axis=1) / np.sqrt(mix(values).ess),
        bulk.ess,
        np.fmin(mix(values <= low).ess, mix(values <= high).ess),
        np.fmax(bulk.r_hat, spread.r_hat),
    ]
    return np.where(np.isfinite(values).all(axis=1), columns, np.nan)


def quantity_blocks(series: Array) -> list[slice]:
    """Runs of quantities whose draws fit a core's cache."""
    return blocks(len(series), max(1, 65_536 // (series.shape[1] * series.shape[2])))


def describe(series: Array, levels: Array) -> Array:
    """Each quantity's mean, sd and quantiles, as the rows of one array."""

    def run(block: slice) -> Array:
        values = np.ascontiguousarray(series[block]).reshape(-1, series.shape[1] * series.shape[2])
        return np.vstack(
            [values.mean(axis=1), values.std(axis=1, ddof=1), np.quantile(values, levels, axis=1)]
        )

    return np.hstack(thread_map(run, quantity_blocks(series)))


def diagnose(series: Array, originals: Array | None = None) -> Diagnostics:
    """Rank-normalised R-hat, bulk and tail effective sample sizes, and the standard error of the mean.

    `originals` gives for each quantity the one that it repeats, or itself. Only those are worked on.
    """
    chosen, back = np.unique(np.arange(len(series)) if originals is None else originals, return_inverse=True)

    def run(block: slice) -> Array:
        with np.errstate(all="ignore"):
            return _diagnose(series[chosen[block]])

    found = thread_map(run, quantity_blocks(series[: len(chosen)]))
    return Diagnostics(*np.concatenate(found, axis=1)[:, back])
