"""The normal-inverse-Wishart record, its covariance structures, and users' own hyperparameters."""

from dataclasses import replace

import numpy as np
from scipy.special import multigammaln

from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian.moments import Moments
from bayeszoo.core.matrices import diagonal, is_positive_definite, log_det
from bayeszoo.core.options import numbers
from bayeszoo.core.records import Array, record

_BLOCK_AXES = {"full": (-3,), "tied": (-4, -3), "diag": (-2, -1), "spherical": (-3, -2, -1)}
COVARIANCE_TYPES = tuple(_BLOCK_AXES)


def has_correlations(covariance_type: str) -> bool:
    return covariance_type in ("full", "tied")


def to_blocks(covariance_type: str, cov: Array) -> Array:
    """Covariances in the users' shape, with any leading axes, as blocks."""
    return np.expand_dims(cov, _BLOCK_AXES[covariance_type])


def from_blocks(covariance_type: str, blocks: Array) -> Array:
    """The inverse of `to_blocks`."""
    return np.squeeze(blocks, _BLOCK_AXES[covariance_type])


def log_wishart_constant(nu: Array, blocks: Array) -> Array:
    """ln of the normalising constant (H,) of the inverse-Wisharts with nu (H,) and the scales (H, B, d, d)."""
    half, d = nu[:, None] / 2, blocks.shape[-1]
    return np.sum(multigammaln(half, d) + half * (d * np.log(2) - log_det(blocks)), axis=1)


@record("gaussian.prior")
class GaussianPrior:
    """The package's prior, and by conjugacy its posterior.

    mean is (G, D), kappa (G,), and nu (G,), or (1,) when tied. With `known`, the covariance equals `scale`.
    """

    covariance_type: str
    mean: Array
    kappa: Array
    nu: Array
    scale: Array
    known: bool = False

    @property
    def blocks(self) -> Array:
        return to_blocks(self.covariance_type, self.scale)

    @property
    def width(self) -> int:
        """d, the side of one block."""
        return int(self.blocks.shape[-1])

    @property
    def sharing(self) -> int:
        """How many pieces of the means share one block."""
        return {"tied": len(self.mean), "spherical": self.mean.shape[1]}.get(self.covariance_type, 1)

    @property
    def diagonals(self) -> Array:
        """The scale's diagonal, which broadcasts to (G, D)."""
        return diagonal(self.blocks).reshape(len(self.blocks), self.blocks.shape[1] * self.width)

    @property
    def is_proper(self) -> bool:
        spread = self.known or np.all(self.nu > self.width - 1)
        return bool(spread and np.all(self.kappa > 0) and is_positive_definite(self.blocks).all())

    def pieces(self, rows: Array) -> Array:
        """(..., D) as (..., D / d, d)."""
        return rows.reshape(*rows.shape[:-1], rows.shape[-1] // self.width, self.width)

    def pool(self, per_piece: Array) -> Array:
        """Add up an array shaped (G, D / d, ...) over the pieces that share a block."""
        shared = tuple(axis for axis in (0, 1) if self.blocks.shape[axis] == 1)
        return per_piece.sum(axis=shared, keepdims=True)

    def pooled(self, moments: Moments) -> tuple[Array, Array]:
        """How many pieces of rows each block has seen, shaped like nu, and their scatter, as blocks."""
        scatter = moments.scatter[:, None] if self.width > 1 else moments.squares[..., None, None]
        count = np.broadcast_to(moments.count[:, None], scatter.shape[:2])
        return self.pool(count)[:, 0], self.pool(scatter)

    def with_blocks(self, blocks: Array) -> "GaussianPrior":
        return replace(self, scale=from_blocks(self.covariance_type, blocks))


def flat_prior(covariance_type: str, groups: int, columns: int) -> GaussianPrior:
    """The improper prior that is constant in mu and cov, under which the mode is maximum likelihood."""
    shape = {
        "full": (groups, columns, columns),
        "tied": (columns, columns),
        "diag": (groups, columns),
        "spherical": (groups,),
    }[covariance_type]
    zero = GaussianPrior(
        covariance_type, np.zeros((groups, columns)), np.zeros(groups), np.zeros(1), np.zeros(shape)
    )
    return replace(zero, nu=np.full(len(zero.blocks), -(zero.width + 1.0 + zero.sharing)))


def with_scale(prior: GaussianPrior, scale: object, name: str) -> GaussianPrior:
    """Set the scale. Where blocks are matrices, a number or a vector gives their diagonal."""
    if has_correlations(prior.covariance_type) and np.asarray(scale, dtype=object).ndim < 2:
        scale = np.diag(numbers(name, scale, (prior.width,)))
    prior = replace(prior, scale=numbers(name, scale, prior.scale.shape))
    if not (np.allclose(prior.blocks, prior.blocks.mT, atol=0) and is_positive_definite(prior.blocks).all()):
        raise InputError(f"{name} must be positive or, as a matrix, symmetric and positive definite.")
    return prior


def override(prior: GaussianPrior, given: dict[str, object]) -> GaussianPrior:
    """Replace some of mean, kappa, nu and scale by a user's values, which broadcast over groups."""
    allowed = ("mean", "kappa") if prior.known else ("mean", "kappa", "nu", "scale")
    for key, value in given.items():
        if key not in allowed:
            raise InputError(f"prior has the key {key!r}, but its keys are {', '.join(allowed)}.")
        if key == "scale":
            prior = with_scale(prior, value, "prior['scale']")
        else:
            array = numbers(f"prior[{key!r}]", value, getattr(prior, key).shape)
            prior = replace(prior, **{key: array})  # type: ignore[arg-type]
    if not prior.is_proper:
        raise InputError(f"prior needs kappa above 0 and nu above {prior.width - 1}.")
    return prior
