"""Gaussian rows given S values of the parameters: mu (S, G, D), and the covariance as blocks (S, H, B, d, d)."""

import numpy as np

from bayeszoo.core.matrices import diagonal
from bayeszoo.core.records import Array


def members(group: Array) -> list[tuple[int, Array]]:
    """Each group that has rows, with their positions."""
    order = np.argsort(group, kind="stable")
    present, starts = np.unique(group[order], return_index=True)
    return list(zip(present, np.split(order, starts[1:]), strict=False))


def _apply(matrices: Array, rows: Array) -> Array:
    """One group's blocks (S, B, d, d) times its rows, which stand as columns (S, D, n)."""
    return matrices[:, 0] @ rows if matrices.shape[-1] > 1 else matrices[..., 0] * rows


def log_likelihood(mu: Array, blocks: Array, X: Array, group: Array) -> Array:
    """ln density of each row, (S, n)."""
    root = np.linalg.cholesky(blocks)
    constant = -X.shape[1] * (np.log(diagonal(root)).mean(axis=(2, 3)) + np.log(2 * np.pi) / 2)
    inverse, result = np.linalg.inv(root), np.empty((len(mu), len(X)))
    for g, rows in members(group):
        block = g % blocks.shape[1]
        white = _apply(inverse[:, block], np.ascontiguousarray(X[rows].T) - mu[:, g, :, None])
        result[:, rows] = constant[:, block, None] - np.einsum("sdn,sdn->sn", white, white) / 2
    return result


def simulate(mu: Array, blocks: Array, group: Array, rng: np.random.Generator) -> Array:
    """New rows, (S, n, D)."""
    root = np.linalg.cholesky(blocks)
    result = rng.standard_normal((len(mu), len(group), mu.shape[2]))
    for g, rows in members(group):
        result[:, rows] = mu[:, g, None] + _apply(root[:, g % blocks.shape[1]], result[:, rows].mT).mT
    return result
