"""Newton's method for the mode, and the weighted draws that start from it."""

from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
from scipy import linalg, special

from bayeszoo.analytic import importance
from bayeszoo.analytic.logistic_regression.predictive import averaged_probabilities
from bayeszoo.core.errors import InputError
from bayeszoo.core.logistic_regression import Problem
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, thread_map

# The effective sample size to aim for: between these two, as many draws as take so many logits.
_ESS, _USUAL_LOGITS = (3_000, 20_000), 4 * 10**8
# Past any of these the sample stays smaller, and says so through its effective size.
_MOST_DRAWS, _MOST_NUMBERS, _MOST_LOGITS = 120_000, 10**7, 4 * 10**9
_CELLS_AT_ONCE = 2**18
_PAIRS, _MOST_STEPS = 64, 5


class Separated(InputError):
    """The likelihood has no maximum, and the prior does not supply one."""

    def __init__(self) -> None:
        super().__init__(
            "The columns separate the classes, wholly or in part, so under a flat prior the coefficients are "
            "infinite and the posterior is improper. Use the default prior."
        )


def _log_partition(logits: Array) -> Array:
    """ln(1 + sum_k exp(logits[k])), overwriting logits (K - 1, ...)."""
    if logits.max() < 75:  # The sum is finite even in single precision.
        odds = np.exp(logits, out=logits)
        total = odds[0] if len(odds) == 1 else odds.sum(axis=0)
        return np.log1p(total, out=total)
    top = logits.max(axis=0, initial=0.0)
    logits -= top
    return top + np.log(np.exp(-top) + np.exp(logits, out=logits).sum(axis=0))


def log_likelihood(problem: Problem, z: Array, dtype: Any = float) -> Array:
    """At points (S, K - 1, P). Each row's term is computed in `dtype`."""
    theta, points_at_once = problem.differences @ z, max(512 // z.shape[1], 4)

    def partition(points: slice) -> Array:
        own = theta[points].swapaxes(0, 1).astype(dtype, order="C")
        flat, total = own.reshape(-1, own.shape[-1]), np.zeros(own.shape[1])
        for part in blocks(len(weight), max(_CELLS_AT_ONCE // len(flat), 32)):
            total += _log_partition((flat @ columns[:, part]).reshape(*own.shape[:2], -1)) @ weight[part]
        return total

    result = np.tensordot(z, problem.relative_totals, 2)
    for shard in blocks(len(problem.rows), min(2**15, 2**22 // z.shape[2])):
        columns, weight = problem.rows[shard].T.astype(dtype, order="C"), problem.weight[shard].astype(dtype)
        result -= np.concatenate(thread_map(partition, blocks(len(z), points_at_once)))
    return result


def _gradient(problem: Problem, z: Array, expected: Array) -> Array:
    """The log posterior's, (D,), given the sum (K - 1, P) of the rows by their probability of each later class."""
    prior = problem.prior_precision * (z - problem.prior_mean)
    return (problem.relative_totals - problem.differences.T @ expected - prior).ravel()


def _derivatives(problem: Problem, z: Array) -> tuple[Array, Array]:
    """The log posterior's gradient (D,) and minus its Hessian (D, D)."""
    theta, (count, size) = problem.contrasts @ z, z.shape

    def terms(shard: slice) -> tuple[Array, Array]:
        """Both sums over the rows, for the logits against the first class."""
        expected, curvature = np.zeros_like(z), np.zeros((count, size, count, size))
        all_rows, all_weights = problem.rows[shard], problem.weight[shard]
        for part in blocks(len(all_rows), 2048):
            rows, weight = all_rows[part], all_weights[part]
            p = special.softmax(theta @ rows.T, axis=0)[1:]
            expected += (p * weight) @ rows
            for a, own in enumerate(p * (1 - p) * weight):
                curvature[a, :, a] += (rows.T * own) @ rows
            if count > 1:
                scaled = ((p * np.sqrt(weight))[:, None] * rows.T).reshape(z.size, -1)
                curvature -= (scaled @ scaled.T).reshape(curvature.shape) * (1 - np.eye(count))[
                    :, None, :, None
                ]
        return expected, curvature

    parts = thread_map(terms, blocks(len(problem.rows), max(2**14, len(problem.rows) // 4 + 1)))
    expected, curvature = (reduce(np.add, sums) for sums in zip(*parts, strict=True))
    differences = problem.differences
    curvature = np.einsum("ac,aibj,bd->cidj", differences, curvature, differences, optimize=True)
    curvature = curvature.reshape(z.size, z.size)
    curvature[np.diag_indices(z.size)] += np.tile(problem.prior_precision, count)
    return _gradient(problem, z, expected), curvature


def _shortened(height: Callable[[Array], float], z: Array, step: Array, gain: float) -> Array:
    """Halve a step until it climbs by a quarter of the `gain` that its first slope promises."""
    start = height(z)
    while height(z + step) < start + gain / 4 - 1e-12 * abs(start):
        step, gain = step / 2, gain / 2
    return step


def mode(problem: Problem) -> tuple[Array, Array]:
    """The posterior mode (K - 1, P), and the lower Cholesky factor (D, D) of minus the Hessian there."""

    def height(z: Array) -> float:
        return float(log_likelihood(problem, z[None])[0] + problem.log_prior(z))

    z = np.zeros_like(problem.totals)
    for _ in range(200):
        gradient, curvature = _derivatives(problem, z)
        try:
            lower = linalg.cholesky(curvature, lower=True)
        except linalg.LinAlgError:
            break
        step = linalg.cho_solve((lower, True), gradient).reshape(z.shape)
        gain = gradient @ step.ravel()
        if gain < 1e-9:
            # Along a separating direction the gain vanishes too, but each step still moves a logit by about 1.
            if not problem.proper and np.abs(problem.rows @ step.T).max() > 0.1:
                break
            return z + step, lower
        z = z + (_shortened(height, z, step, gain) if gain > 1e-3 else step)
    raise Separated


def maximum_likelihood(problem: Problem) -> Array:
    """The point (K - 1, P) without the prior; NaN where columns are collinear or separate the classes."""
    # Each direction has unit length in the data or in the prior, so a short one is one that the data lack.
    if (np.einsum("ij,ij,i->j", problem.rows, problem.rows, problem.weight) > 1e-20).all():
        with suppress(Separated):
            return mode(problem.without_prior())[0]
    return np.full_like(problem.totals, np.nan)


def _towards_mean(problem: Problem, peak: Array, root: Array, rng: np.random.Generator) -> Array:
    """Move Laplace's Gaussian, with the `root` (D, D), up its average log density: the variational bound.

    In many dimensions, skew puts the mean so far from the mode that few draws around the mode count.
    """
    offsets = (rng.standard_normal((_PAIRS, peak.size)) @ root.T).reshape(_PAIRS, *peak.shape)
    offsets, z = np.concatenate([offsets, -offsets]), peak

    def height(z: Array) -> float:
        return float(np.mean(log_likelihood(problem, z + offsets) + problem.log_prior(z + offsets)))

    for _ in range(_MOST_STEPS):
        p = averaged_probabilities(problem.rows, problem.differences @ (z + offsets))
        pull = _gradient(problem, z, (p[1:] * problem.weight) @ problem.rows) @ root
        if pull @ pull < 0.02:
            break
        z = z + _shortened(height, z, (root @ pull).reshape(z.shape), pull @ pull)
    return z


def posterior(problem: Problem, rng: np.random.Generator) -> importance.Sample:
    """The importance sample of `intercept` and `coef`."""
    peak, lower = mode(problem)
    root = linalg.solve_triangular(lower, np.eye(peak.size), lower=True).T
    # Rounding acts as noise in the log weights. While that stays near 0.03, it costs a thousandth of the draws.
    magnitude = problem.weight.sum() + np.abs(problem.relative_totals * peak).sum()
    dtype, logits = np.float32 if magnitude < 5e5 else float, len(problem.rows) * len(peak)

    def log_density(points: Array) -> Array:
        z = points.reshape(-1, *peak.shape)
        return log_likelihood(problem, z, dtype) + problem.log_prior(z)

    return importance.sample(
        log_density,
        lambda points: problem.variables(points.reshape(-1, *peak.shape)),
        _towards_mean(problem, peak, root, rng).ravel(),
        root,
        rng,
        float(np.clip(_USUAL_LOGITS / logits, *_ESS)),
        min(_MOST_DRAWS, _MOST_NUMBERS // peak.size, _MOST_LOGITS // logits),
    )
