"""Linear regression's prior, and its data and prior as one small least-squares problem.

    sigma^2 ~ InverseGamma(shape, scale), or known
    (level, coef) | sigma ~ Normal(mean, sigma^2 V)
    y | x ~ Normal(intercept + x . coef, sigma^2)

With a known noise variance the prior's covariance is V itself. The statistics are the `Factor` of [X, y].
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize, special

from bayeszoo.core import design
from bayeszoo.core.design import CoefficientPrior, Factor
from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array, record

OPTIONS = (*design.COEFFICIENT_OPTIONS, "shape", "scale")
_SHAPE = 0.5
_LEVEL_VARIANCE = 100.0
_WIDENING = 100.0
# Bounds on the prior variance of the signal over that of the noise. The last holds when the columns can fit
# any response exactly, so that the evidence may rise for ever as the noise vanishes.
_LEAST_SIGNAL, _MOST_SIGNAL, _MOST_SIGNAL_SATURATED = 1e-10, 1e22, 100.0


@record("linear_regression_prior")
class Prior:
    """The prior of `coefficients`, and either a known `noise_variance` or sigma^2's `shape` and `scale`.

    With unknown noise the coefficients' variances are multiples of sigma^2. A scale of zero stands for the
    improper density (sigma^2)^-(shape + 1).
    """

    coefficients: CoefficientPrior
    shape: float = 0.0
    scale: float = 0.0
    noise_variance: float | None = None

    @property
    def proper(self) -> bool:
        """Whether it integrates to one, so that there is an evidence."""
        known = self.noise_variance is not None
        return self.coefficients.proper and (known or (self.shape > 0 and self.scale > 0))


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows [design | response] of the `data` and the `prior`, about (level at `center` - offset, coef).

    Every row's residual is Normal(0, sigma^2), so the joint density needs only their sums of squares.
    """

    data: Array
    prior: Array
    center: Array
    offset: float


def problem(statistics: Factor, prior: Prior) -> Problem:
    """Reduce the data and the coefficients' prior to at most 2P + 2 rows."""
    intercept = prior.coefficients.intercept
    origin = statistics.mean * intercept
    center, offset = origin[:-1], float(origin[-1])
    believed = prior.coefficients.rows(center, offset) * np.sqrt(prior.noise_variance or 1.0)
    return Problem(statistics.rows(intercept), believed, center, offset)


def freedom(statistics: Factor, prior: Prior) -> float:
    """The rows that speak of sigma: the data's and the prior's, less one for each flat direction."""
    coefficients = prior.coefficients
    flat = (
        len(coefficients.center) - len(coefficients.coef_root) + (coefficients.intercept_variance == np.inf)
    )
    return 2 * prior.shape + statistics.count - flat


def factorise(statistics: Factor, prior: Prior) -> tuple[Problem, Array, float]:
    """The problem, the triangular factor (P + 1, P + 1) of all its rows, and their degrees of freedom.

    Refuses a prior under which the posterior is improper.
    """
    rows = problem(statistics, prior)
    size = rows.data.shape[1]
    root = design.triangle(np.vstack([rows.data, rows.prior, np.zeros((size, size))]))
    design.require_determined(root[:-1, :-1], rows.center, prior.coefficients)
    dof = freedom(statistics, prior)
    if prior.noise_variance is None and dof <= 0:
        raise InputError(
            f"{statistics.count:g} rows leave nothing to estimate the noise from after {size - 1} "
            "coefficients under a flat prior. Add rows, give noise_variance, or use the default prior."
        )
    return rows, root, dof


def make_prior(
    choice: Any,
    statistics: Factor,
    intercept: bool = True,
    noise_variance: float | None = None,
    derived: Sequence[int] = (),
) -> Prior:
    """The prior for None (the default), "evidence", "flat", a mapping with some of `OPTIONS`, or a `Prior`."""
    columns = len(statistics.mean) - 1
    if isinstance(choice, Prior):
        given = len(choice.coefficients.center), choice.coefficients.intercept, choice.noise_variance
        if given != (columns, intercept, noise_variance):
            raise InputError("That prior was made for other columns, fit_intercept or noise_variance.")
        return choice
    if isinstance(choice, Mapping):
        return _stated(choice, _scaled(statistics, intercept, noise_variance, derived, weak=True))
    if choice is not None and not (isinstance(choice, str) and choice in ("evidence", "flat")):
        raise InputError(f"prior must be None, 'evidence', 'flat' or a dict of {OPTIONS}, not {choice!r}.")
    if choice == "flat":
        return Prior(CoefficientPrior.flat(columns, intercept), noise_variance=noise_variance)
    return _scaled(statistics, intercept, noise_variance, derived, weak=choice is None)


def _stated(options: Mapping[str, Any], default: Prior) -> Prior:
    known = default.noise_variance is not None
    allowed = design.COEFFICIENT_OPTIONS if known else OPTIONS
    if unknown := [name for name in options if name not in allowed]:
        raise InputError(f"The prior has no {unknown[0]!r} here. It takes {', '.join(allowed)}.")
    noise = {name: float(design.number(options, name)) for name in ("shape", "scale") if name in options}
    shape, scale = noise.get("shape", default.shape), noise.get("scale", default.scale)
    if scale < 0:
        raise InputError(f"The prior's 'scale' must be zero or more, not {scale}.")
    return replace(default, coefficients=default.coefficients.updated(options), shape=shape, scale=scale)


def _scaled(
    statistics: Factor, intercept: bool, noise_variance: float | None, derived: Sequence[int], weak: bool
) -> Prior:
    """One variance for all standardised coefficients: the evidence's choice, widened if `weak`.

    A fixed multiple of sigma^2 would not do, since a signal far above it would be booked as noise.
    """
    variation, spread = statistics.variation(intercept), statistics.spread(intercept)
    columns, free = max(len(spread) - 1, 1), max(statistics.count - intercept, 0.0)
    standardiser = design.standardiser(variation[:, :-1], spread[:-1], statistics.count, derived)
    unit = spread[-1] if noise_variance is None else np.sqrt(noise_variance)
    response = variation[:, -1] / unit
    standard = np.linalg.solve(standardiser.T, variation[:, :-1].T).T
    directions, sizes, _ = np.linalg.svd(standard, full_matrices=False)
    real = sizes > design.ROUNDING * np.sqrt(statistics.count * columns)
    directions, information = directions[:, real], sizes[real] ** 2
    along = directions.T @ response
    unexplained = float(np.sum((response - directions @ along) ** 2))

    most = _MOST_SIGNAL if free > len(along) or noise_variance is not None else _MOST_SIGNAL_SATURATED
    bounds = _LEAST_SIGNAL / columns, most / columns
    ratio = _best_ratio(information, along**2, unexplained, None if noise_variance else free, bounds)
    if weak:
        # Widening pays only where the data can stand alone: not at all up to one row a column, fully from two.
        ratio = max(ratio, 1 / columns) * _WIDENING ** np.clip(free / max(len(along), 1) - 1, 0, 1)

    scale = noise_variance or 1.0
    coefficients = CoefficientPrior(
        coef_mean=np.zeros(len(standardiser)),
        coef_root=standardiser / np.sqrt(ratio * scale),
        center=statistics.mean[:-1] * intercept,
        intercept_mean=float(statistics.mean[-1] * intercept),
        intercept_variance=_LEVEL_VARIANCE * scale if intercept else None,
    )
    if noise_variance is not None:
        return Prior(coefficients, noise_variance=noise_variance)

    # A conjugate prior charges no degrees of freedom for the coefficients, and so would understate the
    # noise. This scale makes up for it: the posterior's scale / shape is the unbiased estimate.
    kept = 1 / (1 + ratio * information)
    residual, left = unexplained + along**2 @ kept**2, free - len(along) + kept.sum()
    noise = max(residual / left, 1 / _MOST_SIGNAL) if residual > 0 and left > 0 else 1.0
    if free > len(along):
        # It also overstates how well that estimate is known. So the scale grows until a 90% interval is as wide
        # as under the spare rows' Student-t.
        own, claimed = special.stdtrit([max(left, 1), statistics.count + 2 * _SHAPE], 0.95)
        noise *= (own / claimed) ** 2
    shortfall = statistics.count * noise - unexplained - along**2 @ kept if residual > 0 else 0.0
    return Prior(coefficients, _SHAPE, float((_SHAPE * noise + max(shortfall, 0.0) / 2) * unit**2))


def _best_ratio(
    information: Array, squares: Array, unexplained: float, free: float | None, bounds: tuple[float, float]
) -> float:
    """The prior variance, over the noise's, with the highest evidence. `free` is None for unit noise.

    Along each singular direction the response is Normal(0, sigma^2 (1 + ratio * information)).
    """
    if not squares.any():
        return bounds[0]

    def height_and_slope(log_ratio: float) -> tuple[float, float]:
        gain = np.exp(log_ratio) * information
        kept = 1 / (1 + gain)
        total = unexplained + squares @ kept
        misfit, precision = (total, 1.0) if free is None else (free * np.log(total), free / total)
        return -np.log1p(gain).sum() - misfit, (gain * kept) @ (precision * squares * kept - 1)

    # The evidence can have several peaks, so a grid finds the highest before its slope is solved for zero.
    grid = np.linspace(np.log(bounds[0]), np.log(bounds[1]), 150)
    heights, slopes = np.transpose([height_and_slope(point) for point in grid])
    best = int(np.argmax(heights >= heights.max() - 1e-9))
    left = best if slopes[best] > 0 else best - 1
    if 0 <= left < len(grid) - 1 and slopes[left] > 1e-9 and slopes[left + 1] < 0:
        return float(np.exp(optimize.brentq(lambda at: height_and_slope(at)[1], *grid[left : left + 2])))
    return float(np.exp(grid[best]))
