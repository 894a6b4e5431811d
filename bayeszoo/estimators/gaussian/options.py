"""The options `covariance_type` and `prior`, for every model with Gaussian rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeszoo.core import gaussian as shared
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import GaussianPrior
from bayeszoo.core.matrices import diagonal
from bayeszoo.estimators.grouped import in_words
from bayeszoo.estimators.layout import MIRROR


def covariance_dims(covariance_type: str, outer: tuple[str, ...]) -> tuple[str, ...]:
    """The dimensions of `cov`, after those of the groups, classes or components."""
    matrix = ("column", "column" + MIRROR)
    return {"full": outer + matrix, "tied": matrix, "diag": (*outer, "column"), "spherical": outer}[
        covariance_type
    ]


def base_prior(prior: Any, for_classes: bool = False) -> Callable[..., GaussianPrior]:
    """What supplies all that the `prior` option leaves out. The default's nu and scale only make sense together."""
    if prior is None or (isinstance(prior, Mapping) and not prior.keys() & {"nu", "scale"}):
        return partial(shared.default_prior, for_classes=for_classes)
    return shared.weak_prior


def chosen_prior(prior: Any, default: GaussianPrior) -> GaussianPrior:
    """Apply the `prior` option: None, "flat", a dict of hyperparameters, or another fit's `prior_`."""
    if prior is None:
        return default
    if isinstance(prior, GaussianPrior):
        prior = {
            name: getattr(prior, name)
            for name in ("mean", "kappa", "nu", "scale")[: 2 if default.known else 4]
        }
    if isinstance(prior, Mapping):
        return shared.override(default, dict(prior))
    if not isinstance(prior, str) or prior != "flat":
        raise InputError(
            f"prior must be None, 'flat' or a dict with mean, kappa, nu or scale, but it is {prior!r}."
        )
    flat = shared.flat_prior(default.covariance_type, *default.mean.shape)
    return replace(flat, scale=default.scale, known=True) if default.known else flat


def prior_in_words(prior: GaussianPrior) -> tuple[str, ...]:
    """The lines of a report that state the prior."""
    if not prior.is_proper:
        return ("flat in mu" if prior.known else "flat in mu and cov",)
    mean = in_words(prior.mean[0] if len(prior.mean) and np.all(prior.mean == prior.mean[0]) else prior.mean)
    means, scale = f"mu ~ Normal(mean = {mean}, cov / {in_words(prior.kappa)})", diagonal(prior.blocks)
    if prior.known:
        return (f"cov is known, with the diagonal {in_words(scale)}", means)
    if prior.width == 1:
        return (f"cov ~ InverseGamma(shape = {in_words(prior.nu / 2)}, scale = {in_words(scale / 2)})", means)
    return (
        f"cov ~ InverseWishart(nu = {in_words(prior.nu)}, scale with the diagonal {in_words(scale)})",
        means,
    )
