"""The blocked Gibbs sweep as a PyMC step method."""

from collections.abc import Callable
from math import isqrt
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors
from scipy.special import softmax

from bayeszoo.core import interrupts
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import has_correlations
from bayeszoo.core.mixture.parameters import as_components, covariances
from bayeszoo.core.mixture.rows import as_rows, informative, work
from bayeszoo.core.mixture.scales import measure
from bayeszoo.core.mixture.sweep import Components, Rows
from bayeszoo.core.options import whole
from bayeszoo.core.records import Array
from bayeszoo.models.gibbs import GibbsStep, Point
from bayeszoo.models.mixture.chain import Chain
from bayeszoo.models.mixture.model import Mixture
from bayeszoo.models.mixture.sweeps import find_start

#: The most cells that whole-number weights may stand for, since each copy of a row gets its own component.
MAX_REPEATED_CELLS = 100_000_000
# Warm-up sets the sweeps between draws. They stay under this many, and under about 3 ms of work.
_MOST_SWEEPS, _MOST_WORK = 100, 30_000_000
# On small data a few sweeps cost no more than PyMC's own work for each draw.
_FREE_SWEEPS, _FREE_WORK = 4, 60_000


def to_simplex(free: Array) -> Array:
    """Weights (..., K) from the values (..., K - 1) of PyMC's simplex transform."""
    return softmax(np.concatenate([free, -free.sum(axis=-1, keepdims=True)], axis=-1), axis=-1)


def from_simplex(weight: Array) -> Array:
    """The inverse of `to_simplex`, for weights (K,)."""
    return np.log(weight[:-1]) - np.log(weight).mean()


def _to_matrix(free: Array) -> Array:
    side = isqrt(2 * free.shape[-1])
    row, column = np.tril_indices(side)
    lower = np.zeros((*free.shape[:-1], side, side))
    lower[..., row, column] = np.exp(free, out=free.copy(), where=row == column)
    return lower @ lower.mT


def _from_matrix(matrix: Array) -> Array:
    row, column = np.tril_indices(matrix.shape[-1])
    free = np.ascontiguousarray(np.linalg.cholesky(matrix)[..., row, column])
    return np.log(free, out=free, where=row == column)


# PyMC's default transforms, backward and forward. Compiling its own would take longer than most runs.
_TRANSFORMS: dict[str | None, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    None: (np.asarray, np.asarray),
    "log": (np.exp, np.log),
    "simplex": (to_simplex, from_simplex),
    "cholesky-cov": (_to_matrix, _from_matrix),
}


def repeated(rows: Rows) -> Rows:
    """The informative rows, each as often as its weight says."""
    rows = informative(rows)
    if np.all(rows.weights == 1):
        return rows
    if np.any(rows.weights % 1) or rows.weights.sum() * rows.values.shape[1] > MAX_REPEATED_CELLS:
        raise InputError(
            f"The Gibbs sampler needs whole numbers in sample_weight, standing for at most {MAX_REPEATED_CELLS:,} "
            "cells. Use method='nuts' or method='analytic' for these weights."
        )
    return as_rows(np.repeat(rows.values, rows.weights.astype(int), axis=0))


def _declared(model: pm.Model, variables: Any) -> Mixture:
    found = [rv.tag.mixture for rv in variables or model.free_RVs if hasattr(rv.tag, "mixture")]
    if len(found) != 1:
        raise InputError(
            f"MixtureGibbs needs one mixture from gaussian_mixture() or to_pymc(), but found {len(found)}. "
            "Pass it the means: MixtureGibbs([mu])."
        )
    mixture = found[0]
    own = {model[name] for name in mixture.free}
    for term in (*model.basic_RVs, *model.potentials):
        if term.name not in mixture.terms and term not in own and own.intersection(ancestors([term])):
            raise InputError(
                f"{term.name!r} depends on the mixture's parameters, which makes the Gibbs conditionals wrong. "
                "Sample this model with NUTS."
            )
    return mixture


class MixtureGibbs(GibbsStep):
    """Blocked Gibbs for a mixture from `gaussian_mixture` or `GaussianMixture.to_pymc`.

    It updates the weights, means and covariances together, and leaves the model's other variables to other
    steps. The weights' concentration may depend on those. Use it with `pm.sample(cores=1)`: it has threads.

    vars: the mixture's means, in a list. Needed only if the model has several mixtures.
    sweeps: sweeps for each draw. By default warm-up chooses enough to make draws nearly independent.
    search: whether each chain's warm-up begins with its own search for the best mode, in place of its start.
    """

    name = "mixture_gibbs"
    default_tune_steps = 300
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"sweeps": (np.int64, [])}

    def __init__(
        self,
        vars: Any = None,
        *,
        model: pm.Model | None = None,
        sweeps: int | None = None,
        search: bool = True,
        rng: Any = None,
    ) -> None:
        model = pm.modelcontext(model)
        mixture = _declared(model, vars if vars is None or isinstance(vars, list | tuple) else [vars])
        free = [model[name] for name in mixture.free]
        super().__init__(free, model=model, rng=rng)
        self._names = [value.name for value in self.vars]
        self._transforms = [_TRANSFORMS[getattr(model.rvs_to_transforms[rv], "name", None)] for rv in free]
        self._rows, self._type = repeated(mixture.rows), mixture.prior.covariance_type
        self._prior = mixture.prior.compiled()
        self._scales = measure(self._rows, mixture.prior.size, self._type) if search else None
        self._cost = cost = max(work(self._rows, mixture.prior.size, mixture.prior.components.width), 1)
        self._fewest = (
            max(1, min(_FREE_SWEEPS, _FREE_WORK // cost)) if sweeps is None else whole("sweeps", sweeps)
        )
        self._most = min(_MOST_SWEEPS, _MOST_WORK // cost) if sweeps is None else self._fewest

        [concentration] = model.replace_rvs_by_values(free[0].owner.op.dist_params(free[0].owner))
        self._parents = [value for value in model.value_vars if value in set(ancestors([concentration]))]
        self._concentration = pm.compile(self._parents, concentration, mode="FAST_COMPILE")
        self.setup_chain(self.rng, 0, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the last chain's state. PyMC calls this before each chain."""
        super().setup_chain(rng, tune, draws)
        self._chain = Chain(self._rows, self.rng, tune, self._fewest, self._most)
        self._last: Point = {}

    def _read(self, point: Point) -> Components:
        weight, mu, spread = (
            backward(point[name]) for (backward, _), name in zip(self._transforms, self._names, strict=True)
        )
        cov = np.linalg.inv(spread) if has_correlations(self._type) else spread
        return as_components(self._type, {"weight": weight, "mu": mu, "cov": cov})

    def _write(self, components: Components) -> Point:
        """Without transforms, the components may have a leading axis of draws."""
        weight, mu, factor = components
        if has_correlations(self._type):
            factor = factor[..., 0, :, :] if self._type == "tied" else factor
            spread = factor.mT @ factor
        else:
            spread = covariances(self._type, factor)
        parts = zip(self._names, self._transforms, (weight, mu, spread), strict=True)
        return {name: forward(part) for name, (_, forward), part in parts}

    def _resume(self, point: Point) -> None:
        """Put the chain at the point or, as its warm-up begins, where its search ends."""
        chain = self._chain
        if self._parents or not chain.made:
            concentration = self._concentration(*(point[parent.name] for parent in self._parents))
            self._prior = self._prior._replace(concentration=np.array(concentration, dtype=float))
        if self._scales and chain.tune and not chain.made:
            chain.components = find_start(self._rows, self._prior, self._scales, self.rng)
        elif not all(point[name] is self._last.get(name) for name in self._names):
            chain.components = self._read(point)

    @interrupts.safely()
    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """The next point, and the number of sweeps between draws."""
        self._resume(point)
        self._chain.draw(self._prior)
        self._last = self._write(self._chain.components)
        return point | self._last, [{"sweeps": self._chain.sweeps}]
