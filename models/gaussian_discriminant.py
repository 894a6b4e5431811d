"""The Gaussian discriminant.

    class_p ~ Dirichlet(1),   (mu[k], cov[k]) ~ NormalInverseWishart
    y ~ Categorical(class_p),   x | y ~ Normal(mu[y], cov[y])

NUTS samples the `models.supervised.targets`: `models.gaussian` with the classes as groups, and the shares.
"""

from collections.abc import Mapping
from typing import Any

from bayeszoo.core.records import Array
from bayeszoo.core.supervised import GAUSSIAN
from bayeszoo.models import gaussian
from bayeszoo.models.supervised import ClassRows


def declare_columns(priors: Mapping[str, Any], numbers: Array, rows: ClassRows) -> None:
    """Declare `mu`, `cov` and the observed real columns (n, D) in the current row-by-row model."""
    if GAUSSIAN in priors:
        gaussian.declare_rows(priors[GAUSSIAN], numbers, rows)
