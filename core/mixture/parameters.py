"""The mixture's prior, and its parameters in the shapes that users see."""

from dataclasses import replace

import numpy as np

from bayeszoo.core.alignment import relabel
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import GaussianPrior, flat_prior, has_correlations, override, to_blocks
from bayeszoo.core.matrices import diagonal
from bayeszoo.core.mixture.conjugate import Hyper
from bayeszoo.core.mixture.scales import Scales
from bayeszoo.core.mixture.sweep import Components
from bayeszoo.core.options import positive
from bayeszoo.core.records import Array, Draws, record

#: Above 1, the prior density vanishes where a weight does, so components that were asked for tend to be used.
CONCENTRATION = 2.0


@record("mixture.prior")
class MixturePrior:
    """weight ~ Dirichlet(concentration, ..., concentration), and the same prior for each of K components."""

    concentration: float
    components: GaussianPrior

    @property
    def size(self) -> int:
        return len(self.components.mean)

    @property
    def covariance_type(self) -> str:
        return self.components.covariance_type

    @property
    def is_proper(self) -> bool:
        return bool(self.components.kappa[0] > 0)

    @property
    def shared(self) -> GaussianPrior:
        """The prior of any one component."""
        prior = self.components
        one = replace(prior, mean=prior.mean[:1], kappa=prior.kappa[:1], nu=prior.nu[:1])
        return one.with_blocks(prior.blocks[:1])

    def compiled(self) -> Hyper:
        """The prior as the kernels take it."""
        prior, blocks = self.components, self.components.blocks
        columns, width = prior.mean.shape[1], blocks.shape[-1]
        return Hyper(
            np.full(self.size, float(self.concentration)),
            prior.mean[0].copy(),
            float(prior.kappa[0]),
            float(prior.nu[0]),
            blocks[0].reshape(-1, width) * np.ones((columns, width)),
            width + 1.0 + prior.sharing,
            prior.covariance_type == "tied",
            prior.covariance_type == "spherical",
        )


def make_prior(choice: object, scales: Scales, size: int, covariance_type: str) -> MixturePrior:
    """The default prior for None, maximum likelihood for "flat", or the default with a dict's entries.

    By default a precision's prior mean is that of the local scale, and the means' prior is so wide that the
    farthest cluster lies within one sd of the data's centre.
    """
    prior = flat_prior(covariance_type, size, len(scales.centre))
    if isinstance(choice, str) and choice == "flat":
        return MixturePrior(1.0, prior)
    local = scales.local[:1] if covariance_type == "spherical" else scales.local
    prior = replace(
        prior,
        mean=prior.mean + scales.centre,
        kappa=np.full(size, 1 / max(scales.reach, 10.0)),
        nu=np.full_like(prior.nu, prior.width + 2),
        scale=prior.scale + (prior.width + 2) * local,
    )
    if choice is None:
        return MixturePrior(CONCENTRATION, prior)
    if isinstance(choice, MixturePrior):
        if choice.covariance_type != covariance_type or choice.components.mean.shape != prior.mean.shape:
            raise InputError("prior belongs to a mixture with other components, columns or covariance_type.")
        return choice
    keys = ("concentration", "mean", "kappa", "nu", "scale")
    if not isinstance(choice, dict) or not set(choice) <= set(keys):
        raise InputError(f"prior must be None, 'flat' or a dict of {', '.join(keys)}, but it is {choice!r}.")
    prior = override(prior, {key: value for key, value in choice.items() if key != "concentration"})
    if any(np.any(part != part[0]) for part in (prior.mean, prior.kappa, prior.nu, prior.blocks)):
        raise InputError("prior must be the same for every component, because their labels are arbitrary.")
    return MixturePrior(
        float(positive("prior['concentration']", choice.get("concentration", CONCENTRATION))), prior
    )


def prior_share(prior: MixturePrior, estimate: Draws, total: float, is_mode: bool) -> Array:
    """The largest share of a variance that the prior's scale supplies, for each component (K,).

    `estimate` is the posterior's mode or else its mean, given rows of a `total` weight.
    """
    hyper, blocks = prior.compiled(), to_blocks(prior.covariance_type, estimate["cov"])
    columns, width = hyper.scale.shape
    count = total * (1 if hyper.tied else estimate["weight"]) * (columns if hyper.spherical else 1)
    divisor = hyper.nu + count + (hyper.peak if is_mode else -width - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = diagonal(prior.components.blocks) / diagonal(blocks)
        return np.minimum(ratio.reshape(len(ratio), -1).max(axis=1) / divisor, 1) * np.ones(prior.size)


def covariances(covariance_type: str, factor: Array) -> Array:
    """Factors (..., K, D, E) as covariances in scikit-learn's shape for the type."""
    if not has_correlations(covariance_type):
        return factor[..., 0] ** -2.0 if covariance_type == "diag" else factor[..., 0, 0] ** -2.0
    root = np.linalg.inv(factor[..., 0, :, :] if covariance_type == "tied" else factor)
    return root @ root.mT


def as_variables(covariance_type: str, components: Components) -> Draws:
    """`weight`, `mu` and `cov`."""
    weight, mean, factor = components
    return {"weight": weight, "mu": mean, "cov": covariances(covariance_type, factor)}


def as_components(covariance_type: str, variables: Draws) -> Components:
    """The inverse of `as_variables`. Both keep any leading axes."""
    mean, blocks = (
        np.array(variables["mu"], dtype=float, order="C"),
        to_blocks(covariance_type, variables["cov"]),
    )
    width = blocks.shape[-1]
    root = np.tril(np.linalg.inv(np.linalg.cholesky(blocks))) if width > 1 else blocks**-0.5
    factor = np.empty((*mean.shape, width))
    factor[...] = root.reshape(*root.shape[:-3], -1, width)
    return Components(np.array(variables["weight"], dtype=float, order="C"), mean, factor)


def reorder(covariance_type: str, variables: Draws, orders: Array) -> Draws:
    """`weight`, `mu` and `cov` under the orders (..., K) of `core.alignment`."""
    moved = ("weight", "mu") if covariance_type == "tied" else ("weight", "mu", "cov")
    return variables | {name: relabel(variables[name], orders) for name in moved}


def count_parameters(covariance_type: str, size: int, columns: int) -> int:
    triangle = columns * (columns + 1) // 2
    spread = {"full": size * triangle, "tied": triangle, "diag": size * columns, "spherical": size}
    return size - 1 + size * columns + spread[covariance_type]
