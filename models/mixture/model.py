"""The mixture as a row-by-row PyMC model, with the assignments summed out."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.core.arithmetic import LOG_ROOT_TWO_PI
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import has_correlations
from bayeszoo.core.mixture.parameters import MixturePrior
from bayeszoo.core.mixture.sweep import Rows
from bayeszoo.core.records import Array
from bayeszoo.models import rows as grouping
from bayeszoo.models.gaussian import declare_covariance


@dataclass(frozen=True)
class Mixture:
    """What `MixtureGibbs` needs to know of a declared mixture. It is kept as `model["mu"].tag.mixture`.

    `free` names the weights, the means and the precisions or variances; `terms` names the rest of what the
    mixture adds to the model's density.
    """

    rows: Rows
    prior: MixturePrior
    free: tuple[str, ...]
    terms: frozenset[str]


def _named(*dims: str) -> tuple[str, ...]:
    """Dimensions under the current model's prefix, since nested models share their coordinates."""
    return tuple(map(pm.modelcontext(None).name_for, dims))


class _ByComponent(grouping.Rows):
    """Components as groups that all have the first one's prior. Without that coordinate they share a variable."""

    def dims(self, *inner: str) -> tuple[str, ...]:
        return _named("component", *inner) if "component" in self.coords else _named(*inner)

    def per_group(self, values: Array) -> Array:
        return values[0]


def _normal_logp(value: Any, centre: Any, root: Any) -> Any:
    """`root` is (..., D, D) with root root' = precision, or (..., D, 1) holding 1 / sd.

    PyMC's MvNormal would solve with the covariance instead, which is much slower to compile.
    """
    if root.type.shape[-1] == 1:
        white, pivots = (value - centre) * root[..., 0], root[..., 0]
    else:
        white, pivots = (
            ((value - centre)[..., None] * root).sum(axis=-2),
            pt.diagonal(root, axis1=-2, axis2=-1),
        )
    return (pt.log(pivots) - white**2 / 2 - LOG_ROOT_TWO_PI).sum(axis=-1)


def _normal_random(centre: Array, root: Array, rng: np.random.Generator, size: Any = None) -> Array:
    noise = rng.standard_normal(centre.shape if size is None else (*size, centre.shape[-1]))
    return centre + (
        noise / root[..., 0] if root.shape[-1] == 1 else np.matvec(np.linalg.inv(root).mT, noise)
    )


def _logp(value: Any, weight: Any, mu: Any, root: Any) -> Any:
    return pt.logsumexp(pt.log(weight) + _normal_logp(value[..., None, :], mu, root), axis=-1)


def _random(weight: Array, mu: Array, root: Array, rng: np.random.Generator, size: Any = None) -> Array:
    label = rng.choice(weight.size, size, p=weight.ravel())
    return _normal_random(mu.reshape(mu.shape[-2:])[label], root.reshape(root.shape[-3:])[label], rng)


def _logp_with_gaps(values: Array, gaps: Array, weight: Any, mu: Any, root: Any) -> Any:
    """The log density of each row's seen cells."""
    seen = 1.0 - gaps[:, None]
    offset = (np.nan_to_num(values)[:, None] - mu) * seen
    if root.type.shape[-1] == 1:
        density = (seen * (pt.log(root[..., 0]) - (offset * root[..., 0]) ** 2 / 2)).sum(axis=-1)
    else:
        # A missing cell is swapped for an independent standard normal at its mean.
        patterns, which = np.unique(1.0 - gaps, axis=0, return_inverse=True)
        keep = patterns[:, None, :, None] * patterns[:, None, None, :]
        lower = pt.linalg.cholesky(pt.linalg.inv(root @ root.mT) * keep + np.eye(gaps.shape[1]) * (1 - keep))[
            which
        ]
        white = pt.linalg.solve_triangular(lower, offset, lower=True, b_ndim=1)
        density = -(pt.log(pt.diagonal(lower, axis1=-2, axis2=-1)) + white**2 / 2).sum(axis=-1)
    return pt.logsumexp(pt.log(weight) + density, axis=-1) - LOG_ROOT_TWO_PI * seen.sum(axis=(1, 2))


def require_proper(prior: MixturePrior) -> None:
    if not prior.is_proper:
        raise InputError(
            "Under prior='flat' a mixture's posterior is improper. Use method='analytic' with it."
        )


def declare(rows: Rows, prior: MixturePrior, concentration: Any, columns: Sequence[Hashable]) -> Any:
    """Declare the mixture in the current model, and return `mu`."""
    model, gaussian, size = pm.modelcontext(None), prior.components, prior.size
    require_proper(prior)
    whole = slice(None) if rows.gaps is None else ~rows.gaps.any(axis=1)
    coords: dict[str, Any] = {
        "component": range(size),
        "column": columns,
        "row": np.arange(len(rows.values))[whole],
    }
    correlated = has_correlations(prior.covariance_type)
    coords |= {"column_bis": columns} if correlated else {}
    model.add_coords({model.name_for(name): labels for name, labels in coords.items()})
    before = set(model.named_vars)

    weight = pm.Dirichlet("weight", concentration * np.ones(size), dims=_named("component"))
    tied = prior.covariance_type == "tied"
    layout = _ByComponent(np.empty(0), rows.weights[whole], {} if tied else coords)
    # A tied covariance is one group's full covariance.
    own = replace(prior.shared, covariance_type="full", scale=gaussian.scale[None]) if tied else gaussian
    spread = cov = declare_covariance(own, layout)
    if correlated:
        spread = model["precision"]
        root = pt.linalg.cholesky(spread)
    else:
        root = (cov if prior.covariance_type == "diag" else cov[:, None])[..., None] ** -0.5
    root = pt.broadcast_to(root, (size, len(columns), gaussian.width))
    mu = pm.CustomDist(
        "mu",
        gaussian.mean,
        np.sqrt(gaussian.kappa[0]) * root,
        logp=_normal_logp,
        random=_normal_random,
        support_point=lambda rv, size, centre, root: centre,
        signature="(d),(d,e)->(d)",
        dims=_named("component", "column"),
    )

    def family(name: str, dims: tuple[str, ...], **options: Any) -> Any:
        signature = "(k),(k,d),(k,d,e)->(d)"
        return pm.CustomDist(
            name,
            weight,
            mu,
            root,
            logp=_logp,
            random=_random,
            signature=signature,
            dims=_named(*dims),
            **options,
        )

    layout.observe(family, "X", rows.values[whole], "column")
    if rows.gaps is not None:
        logp = _logp_with_gaps(rows.values[~whole], rows.gaps[~whole], weight, mu, root)  # type: ignore[operator]
        pm.Potential("X_with_gaps", logp @ rows.weights[~whole])  # type: ignore[operator]
    mu.tag.mixture = Mixture(
        rows, prior, (weight.name, mu.name, spread.name), frozenset(model.named_vars) - before
    )
    return mu


def model(rows: Rows, prior: MixturePrior, columns: Sequence[Hashable]) -> pm.Model:
    """The model on its own."""
    with pm.Model() as result:
        declare(rows, prior, prior.concentration, columns)
    return result
