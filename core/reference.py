"""The form in which a reference describes its posterior, for summaries and for the check."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Protocol

import numpy as np

from bayeszoo.core.records import Array, Draws


class Marginals(Protocol):
    """The distribution of each element of one variable. A frozen SciPy distribution with array arguments fits.

    `cdf` and `ppf` broadcast an argument shaped (k, *shape) or (k, 1, ...), and pass NaN through.
    A moment that does not exist is NaN or infinite.
    """

    def mean(self) -> Array: ...
    def std(self) -> Array: ...
    def cdf(self, x: Array, /) -> Array: ...
    def ppf(self, q: Array, /) -> Array: ...


@dataclass(frozen=True)
class PointMass:
    """Marginals without any uncertainty."""

    value: Array

    def mean(self) -> Array:
        return self.value

    def std(self) -> Array:
        return np.zeros_like(self.value)

    def cdf(self, x: Array) -> Array:
        return np.heaviside(x - self.value, 1.0)

    def ppf(self, q: Array) -> Array:
        return self.value + 0 * q


@dataclass(frozen=True)
class Reference:
    """A posterior that was found without MCMC.

    marginals: by variable name.
    draw: `draw(rng, size)` gives independent joint draws shaped (size, *shape).
    kind: how it was found, to complete "The reference is ...".
    ess: the effective sample size behind the marginals, where they carry a Monte Carlo error of their own.
    tolerance: for a reference that differs from the posterior by design, the difference in each mean that is
        allowed, in posterior sds. Then nothing but the means is compared, and `draw` is not called.
    doubts: whole sentences on why this reference cannot be trusted on this data.
    """

    marginals: dict[str, Marginals]
    draw: Callable[[np.random.Generator, int], Draws]
    kind: str = "the exact posterior, in closed form"
    ess: float = inf
    tolerance: float | None = None
    doubts: tuple[str, ...] = ()
