"""Logistic regression's prior, and its data in whitened coordinates.

    theta[j] = (level, coef) ~ Normal(mean, V), for each of the K - 1 contrasts between K classes
    y | x ~ Categorical(softmax(contrasts @ theta @ (1, x - center)))

For two classes theta is the log-odds of the second. For more, the contrasts are orthonormal and sum to zero,
which predicts just as K independent rows with that prior would, and treats all classes alike.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import linalg

from bayeszoo.core import design
from bayeszoo.core.design import CoefficientPrior, Factor
from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.threads import blocks, thread_map

MAX_PARAMETERS = 5_000
_PRIOR_SD = 2.5
_ROWS_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False)
class Cases:
    """Rows X (n, p) with their class numbers (n,) among `classes`, and positive frequency weights (n,)."""

    X: Array
    label: Array
    weight: Array
    classes: int

    @cached_property
    def factor(self) -> Factor:
        """The triangular factor of X."""
        parts = blocks(len(self.X), max(_ROWS_AT_ONCE, 16 * self.X.shape[1]))
        return reduce(Factor.merge, thread_map(lambda s: Factor.of(self.X[s], weights=self.weight[s]), parts))


def contrasts(classes: int) -> Array:
    """The matrix (K, K - 1) that turns parameters into one logit for each class."""
    return np.array([[0.0], [1.0]]) if classes == 2 else linalg.helmert(classes).T


def make_prior(
    choice: Any, cases: Cases, intercept: bool = True, derived: Sequence[int] = ()
) -> CoefficientPrior:
    """The prior for None (the default), "flat", a mapping of `COEFFICIENT_OPTIONS`, or a finished prior."""
    columns = cases.X.shape[1]
    if isinstance(choice, CoefficientPrior):
        if (len(choice.center), choice.intercept) != (columns, intercept):
            raise InputError("That prior was made for other columns, or another fit_intercept.")
        prior = choice
    elif isinstance(choice, str) and choice == "flat":
        prior = CoefficientPrior.flat(columns, intercept)
    elif choice is None or (isinstance(choice, Mapping) and set(choice) <= set(design.COEFFICIENT_OPTIONS)):
        prior = _default(cases, intercept, derived).updated(choice or {})
    else:
        raise InputError(
            f"prior must be None, 'flat' or a dict of {', '.join(design.COEFFICIENT_OPTIONS)}, not {choice!r}."
        )
    if cases.classes > 2 and (prior.coef_mean.any() or prior.intercept_mean):
        raise InputError(
            "With more than two classes, the prior's means must be 0: a shared shift has no effect."
        )
    return prior


def _default(cases: Cases, intercept: bool, derived: Sequence[int]) -> CoefficientPrior:
    factor = cases.factor
    spread, low, high = factor.spread(intercept), cases.X.min(axis=0), cases.X.max(axis=0)
    if intercept:
        # By its sd, a rare indicator would get a prior so wide that it no longer tames separation.
        binary = (low < high) & ((low == cases.X) | (high == cases.X)).all(axis=0)
        spread = np.where(binary, (high - low) / 2, spread)
    root = design.standardiser(factor.variation(intercept), spread, factor.count, derived) / _PRIOR_SD
    variance = _PRIOR_SD**2 if intercept else None
    return CoefficientPrior(np.zeros(len(root)), root, factor.mean * intercept, 0.0, variance)


@dataclass(frozen=True, eq=False)
class Problem:
    """The model in coordinates z (K - 1, P), where theta = z @ basis.T.

    The logits are contrasts @ z @ rows.T. The prior is z ~ Normal(prior_mean, 1 / prior_precision), each
    (P,); a precision of zero is flat. `totals` (K - 1, P) makes sum(totals * z) the sum of the observed
    classes' logits. `class_covariance` (K - 1, K - 1) is that of a row's contrasts, at the classes' overall shares.
    """

    rows: Array
    weight: Array
    contrasts: Array
    totals: Array
    class_covariance: Array
    prior_mean: Array
    prior_precision: Array
    proper: bool
    basis: Array
    center: Array

    @property
    def differences(self) -> Array:
        """The matrix (K - 1, K - 1) that turns z into the coefficients of the logits against the first class."""
        return self.contrasts[1:] - self.contrasts[0]

    @cached_property
    def relative_totals(self) -> Array:
        """Like `totals`, for the logits against the first class."""
        return self.totals - np.outer(self.contrasts[0], self.weight @ self.rows)

    def log_prior(self, z: Array) -> Array:
        """The log density at points (..., K - 1, P), normalised where the prior is proper."""
        constant = (
            len(self.totals) / 2 * np.log(self.prior_precision / (2 * np.pi)).sum() if self.proper else 0
        )
        return constant - ((z - self.prior_mean) ** 2 @ self.prior_precision).sum(axis=-1) / 2

    def without_prior(self) -> "Problem":
        """The likelihood alone, in the same coordinates."""
        return replace(self, prior_precision=np.zeros_like(self.prior_precision), proper=False)

    def variables(self, z: Array) -> Draws:
        """`intercept` and `coef` at points (..., K - 1, P), with a class axis if there are over two classes."""
        theta = z @ self.basis.T
        return design.split_level(
            theta[..., 0, :] if len(self.totals) == 1 else self.contrasts @ theta, self.center
        )


def problem(cases: Cases, prior: CoefficientPrior) -> Problem:
    """Whiten by the design matrix, weighted by the variance of the classes' overall shares."""
    size = (cases.classes - 1) * (cases.X.shape[1] + prior.intercept)
    if size > MAX_PARAMETERS:
        raise InputError(
            f"{cases.classes:,} classes and {cases.X.shape[1]:,} columns make {size:,} parameters, and the limit "
            f"is {MAX_PARAMETERS:,}. Use fewer of either, or NaiveBayes."
        )
    factor, matrix = cases.factor, contrasts(cases.classes)
    center = factor.mean * prior.intercept
    shares = np.bincount(cases.label, cases.weight, cases.classes) + 0.5
    shares /= shares.sum()
    gaps = matrix - shares @ matrix
    covariance = (gaps.T * shares) @ gaps
    data, stated = np.sqrt(np.diag(covariance).mean()) * factor.rows(prior.intercept), prior.rows(center)
    if not prior.proper:
        design.require_determined(design.triangle(np.vstack([data, stated[:, :-1]])), center, prior)
    basis, _, believed = design.joint_basis(data, stated[:, :-1])
    precision = design.norms(believed) ** 2
    mean = stated[:, -1] @ believed / np.where(precision > 0, precision, 1.0)
    rows = np.empty((len(cases.X), len(basis)))
    for part in blocks(len(rows), _ROWS_AT_ONCE):
        np.matmul(design.centred(cases.X[part], center, prior.intercept), basis, out=rows[part])
    totals = (matrix[cases.label] * cases.weight[:, None]).T @ rows
    return Problem(
        rows, cases.weight, matrix, totals, covariance, mean, precision, prior.proper, basis, center
    )
