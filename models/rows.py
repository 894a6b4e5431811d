"""The grouping and weighting that the row-by-row models share."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from bayeszoo.core.records import Array


@dataclass(frozen=True)
class Rows:
    """Each row's group number and frequency weight, and the model's coordinates.

    Without a "group" coordinate there is one group, and variables have no axis for it.
    """

    group: Array
    weight: Array
    coords: Mapping[str, Sequence[Hashable]]

    def model(self) -> pm.Model:
        return pm.Model(coords={**self.coords, "row": range(len(self.group))})

    def dims(self, *inner: str) -> tuple[str, ...]:
        """The dimensions of a variable that each group has."""
        return ("group", *inner) if "group" in self.coords else inner

    def per_group(self, values: Array) -> Array:
        """Hyperparameters (G, ...) in the shape of such a variable."""
        return values if "group" in self.coords else values[0]

    def pick(self, variable: Any) -> Any:
        """Each row's own value of such a variable."""
        return variable[self.group] if "group" in self.coords else variable

    def observe(self, family: Any, name: str, values: Array, *inner: str, **parameters: Any) -> None:
        """Declare the observed variable. A potential makes up the difference for weights other than 1."""
        observed = family(name, **parameters, observed=values, dims=("row", *inner))
        if np.any(self.weight != 1):
            logp = pm.logp(observed, values.astype(observed.dtype))
            pm.Potential(f"{name}_weights", ((self.weight - 1) * logp.T).sum())
