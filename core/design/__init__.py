"""What the two regressions share: a design matrix's triangular factor, and a Gaussian prior on coefficients.

Both work with a *level*, the linear predictor at some `center` of the data, in place of the intercept at
zero, so that a far origin costs no digits. A parameter vector is (level, coef), or coef alone without an
intercept; P is its length and p the number of columns.
"""

from bayeszoo.core.design.coefficients import (
    COEFFICIENT_OPTIONS,
    ROUNDING,
    CoefficientPrior,
    Undetermined,
    centred,
    joint_basis,
    number,
    require_determined,
    split_level,
    standardiser,
)
from bayeszoo.core.design.factor import MAX_COLUMNS, Factor, norms, triangle

__all__ = [
    "COEFFICIENT_OPTIONS",
    "MAX_COLUMNS",
    "ROUNDING",
    "CoefficientPrior",
    "Factor",
    "Undetermined",
    "centred",
    "joint_basis",
    "norms",
    "number",
    "require_determined",
    "split_level",
    "standardiser",
    "triangle",
]
