"""The names and shapes of a model's variables, and the flat list of quantities that tables show."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayeszoo.core.records import Array, Draws
from bayeszoo.core.reference import Marginals
from bayeszoo.estimators.labels import Coords, Labels

if TYPE_CHECKING:
    import xarray as xr

#: A last dimension named like the one before it plus this ending marks a symmetric matrix.
MIRROR = "_bis"


def as_index(labels: Labels) -> pd.Index:
    """An index that keeps each label's type."""
    return pd.Index(labels, dtype=object if len(set(map(type, labels))) > 1 else None)


@dataclass(frozen=True)
class Layout:
    """Each variable's dimensions, and each dimension's labels. Arrays may carry further axes of length 1."""

    variables: dict[str, tuple[str, ...]]
    coords: Coords

    def labels_of(self, dim: str) -> Labels:
        return self.coords[dim] if dim in self.coords else self.coords[dim.removesuffix(MIRROR)]

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(len(self.labels_of(dim)) for dim in self.variables[name])

    def size(self, name: str) -> int:
        return int(np.prod(self.shape(name)))

    @property
    def dimensions(self) -> Coords:
        """The labels of every dimension in use, mirrored ones included."""
        return {dim: self.labels_of(dim) for dims in self.variables.values() for dim in dims}

    @cached_property
    def quantities(self) -> pd.Index:
        """Row names such as "p" or "mu[0, waiting]"."""
        rows = []
        for name, dims in self.variables.items():
            cells = product(*([str(label) for label in self.labels_of(dim)] for dim in dims))
            rows += [f"{name}[{', '.join(cell)}]" for cell in cells] if dims else [name]
        return pd.Index(rows)

    @cached_property
    def originals(self) -> Array:
        """Each quantity's position or, below the diagonal of a symmetric matrix, that of its mirror image."""
        parts, start = [], 0
        for name, dims in self.variables.items():
            places = np.arange(start, start := start + self.size(name)).reshape(self.shape(name))
            symmetric = len(dims) > 1 and dims[-1] == dims[-2] + MIRROR
            parts.append(np.ravel(np.minimum(places, places.mT) if symmetric else places))
        return np.concatenate(parts)

    @cached_property
    def distinct(self) -> Array:
        """The positions of the quantities, less the lower triangles of symmetric matrices."""
        return np.unique(self.originals)

    def shaped(self, values: Draws, leading: tuple[int, ...]) -> Draws:
        return {name: np.reshape(values[name], leading + self.shape(name)) for name in self.variables}

    def flat(self, values: Draws, leading: tuple[int, ...] = ()) -> Array:
        """The variables side by side, (*leading, quantity)."""
        parts = [np.reshape(values[name], (*leading, self.size(name))) for name in self.variables]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def dataset(self, draws: Draws) -> "xr.Dataset":
        """Label draws shaped (chain, draw, ...)."""
        import xarray as xr

        chains, length = next(iter(draws.values())).shape[:2]
        coords = {dim: as_index(labels) for dim, labels in self.dimensions.items()}
        return xr.Dataset(
            {name: (("chain", "draw", *dims), draws[name]) for name, dims in self.variables.items()},
            {"chain": np.arange(chains), "draw": np.arange(length), **coords},
        )


class FlatMarginals:
    """The marginals of all variables side by side. Arguments are shaped (k, quantity)."""

    def __init__(self, layout: Layout, marginals: dict[str, Marginals]) -> None:
        self._parts = [marginals[name] for name in layout.variables]
        self._means = [np.asarray(part.mean()) for part in self._parts]

    def mean(self) -> Array:
        return np.concatenate([mean.ravel() for mean in self._means])

    def std(self) -> Array:
        return np.concatenate([np.ravel(part.std()) for part in self._parts])

    def _each(self, function: Callable[[Marginals, Array], Array], x: Array) -> Array:
        ends = np.cumsum([mean.size for mean in self._means])
        pieces = np.split(np.broadcast_to(x, (len(x), ends[-1])), ends[:-1], axis=1)
        results = [
            function(part, piece.reshape(len(x), *mean.shape)).reshape(piece.shape)
            for part, mean, piece in zip(self._parts, self._means, pieces, strict=True)
        ]
        return np.concatenate(results, axis=1)

    def cdf(self, x: Array) -> Array:
        return self._each(lambda part, piece: part.cdf(piece), x)

    def ppf(self, q: Array) -> Array:
        return self._each(lambda part, piece: part.ppf(piece), q)
