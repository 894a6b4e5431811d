"""The scale on which draws are tested.

Each quantity is put on a scale where its mean is 0 and its variance 1 under the reference. A nearly normal one is
just standardised. Any other is replaced by the normal score of the bin it falls in, with the bins' probabilities
taken from the reference's CDF, so that skew, heavy tails and missing moments cannot distort a test.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from bayeszoo.core.records import Array
from bayeszoo.core.reference import Reference
from bayeszoo.estimators.layout import FlatMarginals, Layout

_LEVELS = ndtr(0.196 * np.arange(-14, 15))
TAILS = [4, -5]  # The levels at 2.5% and 97.5%.
_MAX_KURTOSIS = 4.0


@dataclass(frozen=True)
class Scale:
    """The reference's view of each quantity. `edges` and `below`, their CDF values, are (quantity, level)."""

    mean: Array
    sd: Array
    binned: Array
    edges: Array
    below: Array

    @cached_property
    def usable(self) -> Array:
        return (self.below > 0) & (self.below < 1)

    def standardise(self, values: Array, block: slice) -> Array:
        """Values (quantity, n) on the standard scale."""
        result = (values - self.mean[block, None]) / self.sd[block, None]
        for k in np.flatnonzero(self.binned[block]):
            usable = self.usable[block][k]
            below, first = np.unique(self.below[block][k, usable], return_index=True)
            edges = self.edges[block][k, usable][first]
            cuts = np.concatenate([[0], below, [1]])
            mass = np.diff(cuts)
            scores = -np.diff(np.exp(-(ndtri(cuts) ** 2) / 2)) / mass
            result[k] = (scores / np.sqrt(mass @ scores**2))[np.searchsorted(edges, values[k])]
        return result


class DistinctMarginals:
    """The marginals of the layout's distinct quantities. Arguments are (quantity, k)."""

    def __init__(self, layout: Layout, reference: Reference) -> None:
        self._all, self._layout = FlatMarginals(layout, reference.marginals), layout
        self.mean, self.sd = self._all.mean()[layout.distinct], self._all.std()[layout.distinct]

    def cdf(self, x: Array) -> Array:
        full = np.full((x.shape[1], len(self._layout.quantities)), np.nan)
        full[:, self._layout.distinct] = x.T
        return self._all.cdf(full)[:, self._layout.distinct].T


def blur(x: Array, resolution: float) -> Array:
    """How far rounding, or underflow, may have moved a stored value."""
    return 4 * resolution * np.abs(x) + (1e-300 if resolution < 1e-10 else 1e-37)


def standard_scale(marginals: DistinctMarginals, exact: Array, resolution: float) -> Scale:
    """`exact` holds the reference's draws, (quantity, n). `resolution` is the epsilon of the judged draws' type."""
    centred = exact - exact.mean(axis=1, keepdims=True)
    centred /= centred.std(axis=1, keepdims=True)
    np.square(centred, out=centred)
    binned = ~((np.vecdot(centred, centred) / exact.shape[1] < _MAX_KURTOSIS) & np.isfinite(marginals.sd))
    # Any edges would do, since their probabilities come from the CDF. These give bins of useful sizes.
    edges = np.sort(exact, axis=1)[:, (_LEVELS * exact.shape[1]).astype(int)]
    edges[np.ix_(~binned, np.delete(np.arange(len(_LEVELS)), TAILS))] = np.nan
    # An edge inside a pile of draws that round to one number, as they do at a boundary, cannot be used.
    below = marginals.cdf(edges + blur(edges, resolution))
    below[below - marginals.cdf(edges - blur(edges, resolution)) > 1e-3] = np.nan
    return Scale(marginals.mean, marginals.sd, binned, edges, below)
