"""Small operations on stacks of matrices, shaped (..., d, d)."""

import numpy as np

from bayeszoo.core.records import Array


def diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def outer(vectors: Array) -> Array:
    return vectors[..., :, None] * vectors[..., None, :]


def is_positive_definite(matrices: Array) -> Array:
    """For each matrix, judged on its correlations so that units play no part."""
    variance = diagonal(matrices)
    sd = np.sqrt(np.where(variance > 0, variance, 1.0))
    return np.linalg.eigvalsh(matrices / outer(sd))[..., 0] > 1e-13


def log_det(matrices: Array) -> Array:
    """ln det of positive definite matrices."""
    return 2 * np.log(diagonal(np.linalg.cholesky(matrices))).sum(axis=-1)
