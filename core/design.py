"""What the two regressions share: a design matrix's triangular factor, and a Gaussian prior on coefficients.

Both work with a *level*, the linear predictor at some `center` of the data, in place of the intercept at
zero, so that a far origin costs no digits. A parameter vector is (level, coef), or coef alone without an
intercept; P is its length and p the number of columns.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import moments
from bayeszoo.core.records import Array, record

MAX_COLUMNS = 5_000
COEFFICIENT_OPTIONS = ("coef_mean", "coef_variance", "intercept_mean", "intercept_variance")
# A direction this small beside its columns' size is rounding error. NIST's Filip has a real one at 1e-10.
ROUNDING = 1e-13
# Householder QR runs fastest on blocks that stay in the processor's cache.
_CELLS_AT_ONCE = 2**15
# A long block may go through its scatter matrix if its correlations' eigenvalues all reach this: 12 digits stay.
_LONG, _LEAST_EIGENVALUE = 2**13, 1e-3


@record("design_factor")
class Factor:
    """Weighted rows of C columns: their `count`, `mean` (C,) and a `root` (at most C, C).

    `root.T @ root` is the centred scatter matrix, which would lose half the digits of nearly dependent columns.
    """

    count: float
    mean: Array
    root: Array

    @classmethod
    def of(cls, *parts: Array, weights: Array | None = None) -> "Factor":
        """Summarise the rows of arrays, each (n, c) or (n,), that stand side by side."""
        tables = [part[:, None] if part.ndim == 1 else part for part in parts]
        if weights is not None and not weights.all():
            tables, weights = [table[weights > 0] for table in tables], weights[weights > 0]
        length, width = len(tables[0]), sum(table.shape[1] for table in tables)
        if length == 0:
            return cls(0.0, np.zeros(width), np.zeros((0, width)))
        if width <= moments.NARROW and length >= _LONG:
            apart = [column for table in tables for column in table.T]
            if found := cls.from_moments(moments.of_columns(apart, weights)):
                return found
        columns = np.concatenate([table.T for table in tables], out=np.empty((width, length)))
        # Measured from the first row, a constant column is exactly zero.
        first = columns[:, 0].copy()
        columns -= first[:, None]
        mean = np.average(columns, axis=1, weights=weights)
        columns -= mean[:, None]
        if weights is not None:
            columns *= np.sqrt(weights)
        return cls(float(length if weights is None else weights.sum()), first + mean, triangle(columns.T))

    @classmethod
    def from_moments(cls, found: moments.Moments) -> "Factor | None":
        """The quick way, by Cholesky's method. None unless the columns are so distinct that it is safe."""
        root = _cholesky(found.scatter[0]) if found.tame else None
        return None if root is None else cls(float(found.count[0]), found.mean[0], root)

    @classmethod
    def with_levels(cls, values: Array, weights: Array, level: Array, levels: int, at: int) -> "Factor":
        """The factor of values (n, c) with an indicator for each of the levels, put before column `at`.

        Within a level the indicators are constant, so they enter only through the levels' means and are
        never written out for each row. The weights must be positive.
        """
        first = values[0]
        counts, means, within = _by_level(values, weights, level, levels)
        seen = np.flatnonzero(counts)

        def beside(numbers: Array, marks: Array) -> Array:
            return np.concatenate([numbers[..., :at], marks, numbers[..., at:]], axis=-1)

        between = beside(means[seen], seen[:, None] == np.arange(levels))
        mean = np.average(between, axis=0, weights=counts[seen])
        between = np.sqrt(counts[seen, None]) * (between - mean)
        root = triangle(np.vstack([between, beside(within, np.zeros((len(within), levels)))]))
        return cls(float(counts.sum()), beside(first, np.zeros(levels)) + mean, root)

    def merge(self, other: "Factor") -> "Factor":
        """The factor of both sets of rows."""
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        between = np.sqrt(self.count * other.count / count) * gap
        root = triangle(np.vstack([self.root, other.root, between]))
        return Factor(count, self.mean + gap * (other.count / count), root)

    def take(self, columns: Array) -> "Factor":
        """The factor of the given columns, where -1 stands for a new column of zeros."""
        if np.array_equal(columns, np.arange(len(self.mean))):
            return self
        known = columns >= 0
        return Factor(self.count, self.mean[columns] * known, triangle(self.root[:, columns] * known))

    def rows(self, intercept: bool) -> Array:
        """A few rows with the inner products of [1, data - mean], or without an intercept of the data."""
        if intercept:
            return linalg.block_diag(np.sqrt(self.count), self.root)
        return np.vstack([np.sqrt(self.count) * self.mean, self.root])

    def variation(self, intercept: bool) -> Array:
        """Like `rows`, without the constant column: what the coefficients have to explain."""
        return self.root if intercept else self.rows(False)

    def spread(self, intercept: bool) -> Array:
        """Each column's sd, or root mean square without an intercept. A constant takes its size, or 1."""
        spread = norms(self.variation(intercept)) / np.sqrt(self.count)
        size = np.abs(self.mean)
        return np.where(spread > 4 * np.spacing(size), spread, np.where(size > 0, size, 1.0))


def _cholesky(scatter: Array) -> Array | None:
    """The root of a scatter matrix, unless its columns are so small or so dependent that digits would go."""
    size = np.sqrt(scatter.diagonal())
    if not 1e-140 < size.min() <= size.max() < np.inf:
        return None
    distinct = np.linalg.eigvalsh(scatter / np.outer(size, size))[0] >= _LEAST_EIGENVALUE
    return np.linalg.cholesky(scatter).T if distinct else None


def _by_level(values: Array, weights: Array, level: Array, levels: int) -> tuple[Array, Array, Array]:
    """Each level's count, its mean less the first row, and the root of the scatter within levels."""
    if values.shape[1] <= moments.NARROW and len(values) >= _LONG:
        found = moments.statistics(values, level.astype(np.intp), levels, weights, full=True)
        if (root := _cholesky(found.scatter.sum(axis=0))) is not None:
            return found.count, found.mean - values[0], root
    counts, values = np.bincount(level, weights, levels), values - values[0]
    shares = sparse.csc_array(
        (weights / counts[level], level, np.arange(len(level) + 1)), (levels, len(level))
    )
    means = shares @ values
    values -= means[level]
    values *= np.sqrt(weights)[:, None]
    return counts, means, triangle(values)


def triangle(rows: Array) -> Array:
    """The R of a QR decomposition, found block by block."""
    size = max(_CELLS_AT_ONCE // max(rows.shape[1], 1), 16 * rows.shape[1])
    while len(rows) > size:
        rows = np.vstack([np.linalg.qr(rows[at : at + size], "r") for at in range(0, len(rows), size)])
    return np.linalg.qr(rows, "r")


def norms(rows: Array) -> Array:
    """The length of each column, safe from overflow in any unit."""
    return np.hypot.reduce(rows, axis=0, initial=0.0)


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
