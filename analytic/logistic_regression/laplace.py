"""Newton's method for the mode, and the weighted draws that start from it."""

from contextlib import suppress

import numpy as np
from scipy import linalg, special

from bayeszoo.analytic import importance
from bayeszoo.core.errors import InputError
from bayeszoo.core.logistic_regression import Problem
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, thread_map

_ESS = 20_000
# Past any of these the sample stays smaller, and says so through its effective size.
_MOST_DRAWS, _MOST_NUMBERS, _MOST_LOGITS = 120_000, 10**7, 4 * 10**8
_CELLS_AT_ONCE = 2**15


class Separated(InputError):
    """The likelihood has no maximum, and the prior does not supply one."""

    def __init__(self) -> None:
        super().__init__(
            "The columns separate the classes, wholly or in part, so under a flat prior the coefficients are "
            "infinite and the posterior is improper. Use the default prior."
        )


def _log_partition(logits: Array) -> Array:
    """ln(1 + sum_k exp(logits[k])), overwriting logits (K - 1, ...)."""
    if len(logits) == 1 and logits.max() < 700:
        return np.log1p(np.exp(logits[0], out=logits[0]), out=logits[0])
    top = logits.max(axis=0, initial=0.0)
    logits -= top
    return top + np.log(np.exp(-top) + np.exp(logits, out=logits).sum(axis=0))


def log_likelihood(problem: Problem, z: Array) -> Array:
    """At points (S, K - 1, P)."""
    first = problem.contrasts[0]
    theta = (problem.contrasts[1:] - first) @ z
    totals = problem.totals - np.outer(first, problem.weight @ problem.rows)

    def partition(task: tuple[slice, slice]) -> Array:
        points, rows, weight = (
            theta[task[0]].swapaxes(0, 1).copy(),
            problem.rows[task[1]],
            problem.weight[task[1]],
        )
        flat, total = points.reshape(-1, points.shape[-1]), np.zeros(points.shape[1])
        for part in blocks(len(rows), max(_CELLS_AT_ONCE // len(flat), 32)):
            total += _log_partition((flat @ rows[part].T).reshape(*points.shape[:2], -1)) @ weight[part]
        return total

    shards = blocks(len(problem.rows), 2**15)
    parts = thread_map(partition, [(points, shard) for shard in shards for points in blocks(len(z), 128)])
    return np.tensordot(z, totals, 2) - np.concatenate(parts).reshape(len(shards), -1).sum(axis=0)


def _derivatives(problem: Problem, z: Array) -> tuple[Array, Array]:
    """The log posterior's gradient (D,) and minus its Hessian (D, D)."""
    contrasts, (count, size) = problem.contrasts, z.shape
    theta = (contrasts @ z).T

    def terms(shard: slice) -> tuple[Array, Array]:
        expected, curvature = np.zeros_like(z), np.zeros((count, size, count, size))
        all_rows, all_weights = problem.rows[shard], problem.weight[shard]
        for part in blocks(len(all_rows), 2048):
            rows, weight = all_rows[part], all_weights[part]
            p = special.softmax(theta.T @ rows.T, axis=0)
            mean = contrasts.T @ p
            expected += (mean * weight) @ rows
            gaps = contrasts.T[:, :, None] - mean[:, None, :]
            for a in range(count):
                covariances = np.einsum("bkn,kn->bn", gaps[: a + 1], gaps[a] * p * weight)
                for b in range(a + 1):
                    curvature[a, :, b] += (rows.T * covariances[b]) @ rows
        return expected, curvature

    parts = thread_map(terms, blocks(len(problem.rows), max(2**14, len(problem.rows) // 4 + 1)))
    gradient = (
        problem.totals - sum(part[0] for part in parts) - problem.prior_precision * (z - problem.prior_mean)
    )
    curvature = np.reshape(sum(part[1] for part in parts), (z.size, z.size))
    curvature[np.diag_indices(z.size)] += np.tile(problem.prior_precision, count)
    return gradient.ravel(), curvature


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
        if gain > 1e-3:
            start = height(z)
            while height(z + step) < start + 1e-4 * (gradient @ step.ravel()) - 1e-12 * abs(start):
                step /= 2
        z = z + step
    raise Separated


def maximum_likelihood(problem: Problem) -> Array:
    """The point (K - 1, P) without the prior; NaN where columns are collinear or separate the classes."""
    # Each direction has unit length in the data or in the prior, so a short one is one that the data lack.
    if (np.einsum("ij,ij,i->j", problem.rows, problem.rows, problem.weight) > 1e-20).all():
        with suppress(Separated):
            return mode(problem.without_prior())[0]
    return np.full_like(problem.totals, np.nan)


def posterior(problem: Problem, rng: np.random.Generator) -> importance.Sample:
    """Weighted draws of `intercept` and `coef`. Under a proper prior their normaliser is the evidence."""
    peak, lower = mode(problem)

    def log_density(points: Array) -> Array:
        z = points.reshape(-1, *peak.shape)
        return log_likelihood(problem, z) + problem.log_prior(z)

    return importance.sample(
        log_density,
        lambda points: problem.variables(points.reshape(-1, *peak.shape)),
        peak.ravel(),
        linalg.solve_triangular(lower, np.eye(peak.size), lower=True).T,
        rng,
        _ESS,
        min(_MOST_DRAWS, _MOST_NUMBERS // peak.size, _MOST_LOGITS // (len(problem.rows) * len(peak))),
    )
