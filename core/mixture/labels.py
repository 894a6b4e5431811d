"""Undo label switching, and tell the modes that remain, which are real, apart.

A draw's components are matched to a template by cross-entropy: the cost of giving label j to component k is
k's weight times the expected -ln(weight_j x density_j) of its rows. An empty component, whose mean and
covariance are wild draws from the prior, has too little weight to displace a real one.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bayeszoo.core.alignment import match, relabel
from bayeszoo.core.gaussian import has_correlations, to_blocks
from bayeszoo.core.matrices import diagonal, log_det
from bayeszoo.core.mixture.parameters import reorder
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.threads import blocks

_ROUNDS = 10
_NUMBERS_AT_ONCE = 2**20
_MOST_MODES, _SMALLEST_MODE = 6, 0.03
_BINS, _CLEAR = 48, 4.0


def spread_out(covariance_type: str, variables: Draws) -> Array:
    """Each component's own covariance, as a view: (..., K, D, D), or (..., K, D) without correlations."""
    shape, cov = variables["mu"].shape, to_blocks(covariance_type, variables["cov"])
    if has_correlations(covariance_type):
        return np.broadcast_to(cov[..., 0, :, :], (*shape, shape[-1]))
    return np.broadcast_to(cov[..., 0, 0], shape)


def variances(covariance_type: str, variables: Draws) -> Array:
    """Each component's variance in each column, (..., K, D)."""
    cov = spread_out(covariance_type, variables)
    return diagonal(cov) if has_correlations(covariance_type) else cov


def _orders(weight: Array, mu: Array, cov: Array, template: tuple[Array, Array, Array]) -> Array:
    """For draws (S, K, ...), the orders (S, K) that bring them nearest the template."""
    share, centre, spread = template
    matrices = spread.ndim == 3
    precision = np.linalg.inv(spread) if matrices else 1 / spread
    level = (log_det(spread) if matrices else np.log(spread).sum(axis=1)) - 2 * np.log(share)
    flat, orders = precision.reshape(len(share), -1), []
    for part in blocks(len(mu), max(1, _NUMBERS_AT_ONCE // (flat.size + len(share) ** 2))):
        cost = cov[part].reshape(-1, flat.shape[1]) @ flat.T + level
        for j in range(len(share)):
            gap = (mu[part] - centre[j]).reshape(-1, mu.shape[2])
            cost[:, j] += np.einsum("nd,nd->n", gap @ precision[j] if matrices else gap * precision[j], gap)
        orders.append(match((cost.reshape(-1, len(share), len(share)) * weight[part, :, None]).mT))
    return np.concatenate(orders)


def _average(weight: Array, mu: Array, cov: Array) -> tuple[Array, Array, Array]:
    """The Gaussians with the moments of aligned draws' components, each draw counting by its weight."""
    share = weight / weight.sum(axis=0)
    centre = np.einsum("sk,skd->kd", share, mu)
    gap = np.moveaxis((mu - centre) * np.sqrt(share)[..., None], 0, -1)
    between = gap @ gap.mT if cov.ndim == 4 else np.sum(gap**2, axis=-1)
    return weight.mean(axis=0), centre, np.einsum("sk,sk...->k...", share, cov) + between


def _parts(covariance_type: str, variables: Draws) -> tuple[Array, Array, Array]:
    return np.maximum(variables["weight"], 1e-300), variables["mu"], spread_out(covariance_type, variables)


def order_like(covariance_type: str, parameters: Draws, template: Draws) -> Array:
    """The order (K,) that gives one set of parameters the labels of another."""
    weight, mu, cov = (part[None] for part in _parts(covariance_type, parameters))
    return _orders(weight, mu, cov, _parts(covariance_type, template))[0]


def align(covariance_type: str, draws: Draws) -> Draws:
    """Draws (chain, draw, ...) of `weight`, `mu` and `cov` with consistent labels.

    The aligned components are numbered by their mean in the first column.
    """
    weight, mu, cov = (part.reshape(-1, *part.shape[2:]) for part in _parts(covariance_type, draws))
    average, orders = (weight[-1], mu[-1], cov[-1]), None
    # A few hundred draws settle the template as well as all of them would.
    some = [part[:: max(1, len(part) // 400)] for part in (weight, mu, cov)]
    for _ in range(_ROUNDS):
        previous, orders = orders, _orders(some[0], some[1], some[2], average)
        average = _average(*(relabel(part, orders) for part in some))
        if previous is not None and np.array_equal(previous, orders):
            break
    orders = _orders(weight, mu, cov, average)[:, np.lexsort(average[1].T[::-1])]
    return reorder(covariance_type, draws, orders.reshape(draws["weight"].shape))


def _valley(values: Array, least: float) -> tuple[float, float]:
    """The clearest gap between two peaks of one quantity's draws: its depth in standard errors, and its place.

    The depth is 0 unless the density falls under half the lower peak, with `least` draws on each side.
    """
    low, high = np.quantile(values, [0.01, 0.99])
    if not high > low:
        return 0.0, 0.0
    counts, edges = np.histogram(values, _BINS, (low, high))
    height = gaussian_filter1d(counts.astype(float), 1.0)
    peak = np.minimum(np.maximum.accumulate(height), np.maximum.accumulate(height[::-1])[::-1])
    below = np.cumsum(counts) + 0.01 * len(values)
    real = (height < peak / 2) & (below >= least) & (len(values) - below >= least)
    depth = np.where(real, (peak - height) / np.sqrt(peak + height + 1), 0.0)
    return float(depth.max()), float(edges[depth.argmax() + 1])


def modes(covariance_type: str, draws: Draws) -> Array:
    """Number aligned draws (chain, draw) by their mode, from 0 for the most visited.

    Draws are parted wherever a weight, a mean or a log variance has two peaks with a clear valley between.
    """
    shape = draws["weight"].shape[:2]
    parts = (draws["weight"], draws["mu"], np.log(variances(covariance_type, draws)))
    series = np.concatenate([part.reshape(np.prod(shape), -1).T for part in parts])
    label, waiting = np.zeros(series.shape[1], dtype=int), [0]
    while waiting and label.max() + 1 < _MOST_MODES:
        members = np.flatnonzero(label == waiting[-1])
        valleys = [_valley(values[members], _SMALLEST_MODE * len(label)) for values in series]
        best = int(np.argmax([depth for depth, _ in valleys]))
        if valleys[best][0] < _CLEAR:
            waiting.pop()
        else:
            waiting.append(label.max() + 1)
            label[members[series[best, members] > valleys[best][1]]] = waiting[-1]
    return np.argsort(np.argsort(-np.bincount(label), kind="stable"))[label].reshape(shape)
