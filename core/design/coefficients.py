"""A Gaussian prior on a regression's coefficients, and the coordinates in which they are worked on."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from bayeszoo.core.design.factor import norms
from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array, record

COEFFICIENT_OPTIONS = ("coef_mean", "coef_variance", "intercept_mean", "intercept_variance")
# A direction this small beside its columns' size is rounding error. NIST's Filip has a real one at 1e-10.
ROUNDING = 1e-13


def standardiser(variation: Array, spread: Array, count: float, derived: Sequence[int] = ()) -> Array:
    """The matrix (p, p) that turns coefficients into effects of standardised columns.

    A `derived` column, such as x:z or x**2, counts only with the part that the plain columns and the derived
    ones before it leave unexplained. Moving the origin of x does not change that part.
    """
    matrix = np.diag(spread)
    if not len(derived):
        return matrix
    plain = np.setdiff1d(np.arange(len(spread)), derived)
    columns = variation / np.sqrt(count)
    standard = columns[:, plain] / spread[plain]
    inverse = np.linalg.pinv(standard, rtol=1e-10)
    for column in derived:
        shares = inverse @ columns[:, column]
        left = columns[:, column] - standard @ shares
        correction = inverse @ left
        left -= standard @ correction
        if (size := norms(left)) > 1e-10 * spread[column]:
            matrix[plain, column], matrix[column, column] = shares + correction, size
            plain = np.append(plain, column)
            standard, inverse = np.column_stack([standard, left / size]), np.vstack([inverse, left / size])
    return matrix


@record("coefficient_prior")
class CoefficientPrior:
    """coef ~ Normal(coef_mean, precision coef_root.T @ coef_root), flat where `coef_root` has no row.

    Independently, the level at `center` ~ Normal(intercept_mean, intercept_variance). That variance is
    infinite for a flat prior, and None for a model without an intercept.
    """

    coef_mean: Array
    coef_root: Array
    center: Array
    intercept_mean: float
    intercept_variance: float | None

    @classmethod
    def flat(cls, columns: int, intercept: bool) -> "CoefficientPrior":
        """No information about any coefficient."""
        zeros = np.zeros(columns)
        return cls(zeros, np.zeros((0, columns)), zeros, 0.0, np.inf if intercept else None)

    @property
    def intercept(self) -> bool:
        """Whether the model has one."""
        return self.intercept_variance is not None

    @property
    def proper(self) -> bool:
        """Whether no direction is flat."""
        return len(self.coef_root) == len(self.coef_mean) and self.intercept_variance != np.inf

    @property
    def coef_variance(self) -> Array:
        """The covariance matrix (p, p) of a proper prior."""
        inverse = np.linalg.inv(self.coef_root)
        return inverse @ inverse.T

    @cached_property
    def coef_sd(self) -> Array:
        """Each coefficient's sd (p,) under a proper prior."""
        return norms(np.linalg.inv(self.coef_root).T)

    def rows(self, center: Array, offset: float = 0.0) -> Array:
        """The prior as observations [design | response] (k, P + 1) of (level at `center` - offset, coef)."""
        rows = np.column_stack([self.coef_root, self.coef_root @ self.coef_mean])
        if self.intercept_variance is None:
            return rows
        rows = np.column_stack([np.zeros(len(rows)), rows])
        if self.intercept_variance == np.inf:
            return rows
        level = np.concatenate([[1.0], self.center - center, [self.intercept_mean - offset]])
        return np.vstack([level / np.sqrt(self.intercept_variance), rows])

    @property
    def log_normaliser(self) -> float:
        """The log density of a proper prior at its mean."""
        rows = self.rows(self.center)[:, :-1]
        return float(np.linalg.slogdet(rows)[1] - len(rows) / 2 * np.log(2 * np.pi))

    def updated(self, options: Mapping[str, Any]) -> "CoefficientPrior":
        """This prior with any of `COEFFICIENT_OPTIONS` replaced. A stated intercept is the one at zero."""
        size = len(self.coef_mean)
        mean, root = self.coef_mean, self.coef_root
        if "coef_mean" in options:
            mean = np.broadcast_to(number(options, "coef_mean", (size,)), size).copy()
        if "coef_variance" in options:
            root = _root(number(options, "coef_variance", (size,), (size, size), infinite=True), size)
        if not {"intercept_mean", "intercept_variance"} & set(options):
            return CoefficientPrior(mean, root, self.center, self.intercept_mean, self.intercept_variance)
        if not self.intercept or "intercept_variance" not in options:
            raise InputError("A prior on the intercept needs fit_intercept=True and 'intercept_variance'.")
        variance = float(number(options, "intercept_variance", infinite=True))
        if variance <= 0:
            raise InputError(f"The prior's 'intercept_variance' must be positive, not {variance}.")
        level = float(number({"intercept_mean": 0.0, **options}, "intercept_mean"))
        return CoefficientPrior(mean, root, np.zeros(size), level, variance)


def number(options: Mapping[str, Any], name: str, *shapes: tuple[int, ...], infinite: bool = False) -> Array:
    """A hyperparameter that is one number or has one of the given shapes."""
    wanted = "".join(f" or an array of shape {shape}" for shape in shapes)
    problem = InputError(f"The prior's {name!r} must be a number{wanted}, not {options[name]!r}.")
    try:
        value = np.asarray(options[name], dtype=float)
    except (TypeError, ValueError):
        raise problem from None
    if value.shape not in ((), *shapes) or (np.isnan(value) if infinite else ~np.isfinite(value)).any():
        raise problem
    return value


def _root(variance: Array, size: int) -> Array:
    problem = InputError("The prior's 'coef_variance' must be positive, or a positive definite matrix.")
    if variance.ndim < 2:
        if (variance <= 0).any():
            raise problem
        precision = np.broadcast_to(variance**-0.5, size)
        return np.diag(precision)[precision > 0]
    if not np.allclose(variance, variance.T, atol=1e-12 * np.abs(variance).max()):
        raise problem
    try:
        return linalg.solve_triangular(linalg.cholesky(variance, lower=True), np.eye(size), lower=True)
    except ValueError:
        raise problem from None


class Undetermined(InputError):
    """Neither the data nor the prior pins down the coefficient of the design's column number `column`."""

    def __init__(self, column: int, name: object = None) -> None:
        self.column = column
        super().__init__(
            f"A flat prior leaves the coefficient of column {column if name is None else repr(name)} "
            "undetermined: it is a combination of the columns before it, or there are too few rows. "
            "Drop it, or use the default prior."
        )


def require_determined(root: Array, center: Array, prior: CoefficientPrior) -> None:
    """Refuse a singular triangular factor (at most P, P) of the data's and the prior's rows together."""
    if prior.proper:
        return
    size = norms(root)
    if prior.intercept:
        # Centring removed the columns' means, but not the rounding error that came with them.
        size[1:] = np.hypot(size[1:], 0.01 * root[0, 0] * center)
    pivots = np.zeros(root.shape[1])
    pivots[: len(root)] = np.abs(np.diag(root))
    if (lost := pivots <= ROUNDING * size).any():
        raise Undetermined(int(lost.argmax()) - prior.intercept)


def joint_basis(data: Array, prior: Array) -> tuple[Array, Array, Array]:
    """A basis (P, P) in which the columns of both `data` (m, P) and `prior` (k, P) are orthogonal.

    Also returns both matrices in that basis. Each direction has unit length in whichever of the two says
    more about it. This is the generalised singular value decomposition, by way of one QR.
    """
    orthogonal, root = np.linalg.qr(np.vstack([data, prior]))
    # The prior's share is usually the tiny one, so the decomposition has to resolve that side.
    rotation = np.linalg.svd(orthogonal[len(data) :])[2].T
    seen, believed = np.split(orthogonal @ rotation, [len(data)])
    size = np.maximum(norms(seen), norms(believed))
    return linalg.solve_triangular(root, rotation) / size, seen / size, believed / size


def split_level(parameters: Array, center: Array, offset: float = 0.0) -> dict[str, Array]:
    """Turn parameters (..., P) into `coef` (..., p) and, if they hold a level, the `intercept` at zero."""
    if parameters.shape[-1] == len(center):
        return {"coef": parameters}
    coef = parameters[..., 1:]
    return {"intercept": offset - coef @ center + parameters[..., 0], "coef": coef}


def centred(X: Array, center: Array, intercept: bool) -> Array:
    """The rows (n, P) that multiply a parameter vector."""
    if not intercept:
        return X
    rows = np.empty((len(X), len(center) + 1))
    rows[:, 0] = 1.0
    np.subtract(X, center, out=rows[:, 1:])
    return rows
