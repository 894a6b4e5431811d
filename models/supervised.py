"""What the two generative classifiers share: their parts as NUTS targets, and rows grouped by class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from bayeszoo.core.counts import Dirichlet, Gamma
from bayeszoo.core.records import Array
from bayeszoo.core.supervised import GAUSSIAN
from bayeszoo.models import dirichlet_multinomial, gamma_poisson, gaussian
from bayeszoo.models.nuts import Target
from bayeszoo.models.rows import Rows


def targets(priors: Mapping[str, Any], statistics: Mapping[str, Any]) -> list[Target]:
    """One target for each family. Given the classes, they are independent."""
    shares = {
        name: (prior, statistics[name]) for name, prior in priors.items() if isinstance(prior, Dirichlet)
    }
    found = [dirichlet_multinomial.tables(shares)] if shares else []
    found += [
        gamma_poisson.target(p, statistics[name], name) for name, p in priors.items() if isinstance(p, Gamma)
    ]
    return found + ([gaussian.target(priors[GAUSSIAN], statistics[GAUSSIAN])] if GAUSSIAN in priors else [])


class ClassRows(Rows):
    """Rows whose groups are their classes."""

    def dims(self, *inner: str) -> tuple[str, ...]:
        return ("class", *inner)

    def per_group(self, values: Array) -> Array:
        return values

    def pick(self, variable: Any) -> Any:
        return variable[self.group]

    def observe_cells(self, family: Any, name: str, values: Array, seen: Array, **parameters: Any) -> None:
        """Declare the cells of values (n, ...) that are `seen`, given parameters (K, ...) by class."""
        row, *place = np.nonzero(seen)
        own = {key: value[(self.group[row], *place)] for key, value in parameters.items()}
        observed = family(name, **own, observed=values[seen])
        if np.any(self.weight != 1):
            logp = pm.logp(observed, values[seen].astype(observed.dtype))
            pm.Potential(f"{name}_weights", ((self.weight[row] - 1) * logp).sum())


def declare_labels(
    priors: Mapping[str, Any], class_p: Array | None, levels: Mapping[str, tuple[str, Array]], rows: ClassRows
) -> None:
    """Declare the classes, with `class_p` unless it is given, and the categorical columns.

    `levels` has, by variable, the dimension of its levels and each row's level number, or -1.
    """
    if class_p is None:
        class_p = pm.Dirichlet("class_p", priors["class_p"].concentration, dims="class")
    rows.observe(pm.Categorical, "y", rows.group, p=class_p)
    for name, (dim, codes) in levels.items():
        p = pm.Dirichlet(name, priors[name].concentration, dims=rows.dims(dim))
        rows.observe_cells(pm.Categorical, f"x{name[1:]}", codes, codes >= 0, p=p)
