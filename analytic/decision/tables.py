"""One group's distribution as a table of its CDF, which is far cheaper to read than an incomplete Beta function.

Each family lives on the whole real line: a Beta as log-odds, a Gamma as a logarithm, a Student-t as it is. Knots
lie at mode + width * BEND * sinh(t / BEND) for evenly spaced t, which covers a long tail in few steps. Between
knots the CDF is a cubic. Its error is below 1e-5, and neither that nor the cost depends on the size of the counts.
"""

import numpy as np
from numba import njit

from bayeszoo.core.records import Array

BETA, GAMMA, STUDENT = 0, 1, 2
STEP, BEND, HALF = 0.2, 2.5, 250
#: A table is one row: these fields, then the CDF and its slope at each knot. MEAN and VARIANCE are in natural
#: units. FIRST to LAST are the knots in use, and all but 1e-8 of each tail lies from LOW to HIGH.
MODE, WIDTH, MEAN, VARIANCE, FIRST, LAST, LOW, HIGH, _KNOTS = range(9)
LENGTH = _KNOTS + 2 * (2 * HALF + 1)

_T = STEP * np.arange(-HALF, HALF + 1) / BEND
OFFSETS, _STRETCH, _STRETCH_SLOPE = BEND * np.sinh(_T), np.log(np.cosh(_T)), np.tanh(_T) / BEND

kernel = njit(cache=True, nogil=True, error_model="numpy")


def legendre(order: int) -> tuple[Array, Array]:
    """The points and weights of a Gauss-Legendre rule on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(order)
    return (points + 1) / 2, weights / 2


@kernel
def natural(family: int, x: float) -> float:
    """A value on the real line in the variable's own units."""
    return x if family == STUDENT else np.exp(x) if family == GAMMA else 1 / (1 + np.exp(-x))


@kernel
def unbounded(family: int, y: float) -> float:
    """The inverse of `natural`, infinite outside the support."""
    if family == STUDENT:
        return y
    if y <= 0:
        return -np.inf
    return np.log(y) if family == GAMMA else np.inf if y >= 1 else np.log(y / (1 - y))


@kernel
def _log_density(family: int, a: float, b: float, freedom: float, x: float) -> tuple[float, float]:
    """The value and the slope at x from the mode, relative to the mode, so that huge counts keep their digits."""
    if family == STUDENT:
        z = x / b
        return -(freedom + 1) / 2 * np.log1p(z * z / freedom), -(freedom + 1) * z / (freedom + z * z) / b
    if family == GAMMA:
        grown = np.expm1(min(x, 600.0))
        return a * (x - grown), -a * grown
    sign = 1.0 if a <= b else -1.0
    least, x = min(a, b), sign * x
    share, grown = least / (a + b), np.expm1(min(x, 600.0))
    value = least * x - (a + b) * (np.log1p(share * grown) + max(x - 600, 0.0))
    return value, -sign * least * (1 - share) * grown / (1 + share * grown)


@kernel
def tabulate(family: int, shared: Array, j: int, own: Array, g: int, tables: Array, row: int) -> None:
    """Fill `tables[row]` for group g at node j; see `Arms`."""
    a, b, freedom = shared[j, 0] + own[g, 0], shared[j, 1] + own[g, 1], own[g, 2]
    if family == STUDENT:
        b = shared[j, 1] * own[g, 1]
        mode, width, mean, variance = a, b * np.sqrt(freedom / (freedom + 1)), a, b * b
    elif family == GAMMA:
        mode, width, mean, variance = np.log(a / b), min(a**-0.5, 0.7), a / b, a / b / b
    else:
        mode, width, mean = np.log(a / b), min(np.sqrt(1 / a + 1 / b), 0.7), a / (a + b)
        variance = mean * b / (a + b) / (a + b + 1)
    first = last = HALF
    for direction in (-1, 1):
        k = HALF
        while True:
            value, slope = _log_density(family, a, b, freedom, width * OFFSETS[k])
            value += _STRETCH[k]
            density = np.exp(value)
            slope = slope * width * np.sqrt(1 + (OFFSETS[k] / BEND) ** 2) + _STRETCH_SLOPE[k]
            tables[row, _KNOTS + 2 * k], tables[row, _KNOTS + 2 * k + 1] = density * slope * STEP, density
            if not value > -36 or k == 0 or k == 2 * HALF:
                break
            k += direction
        first, last = min(first, k), max(last, k)
    # The trapezoid rule with its end correction, which uses the slopes that the CDF then overwrites.
    total, before = 0.0, tables[row, _KNOTS + 2 * first]
    tables[row, _KNOTS + 2 * first] = 0
    for k in range(first + 1, last + 1):
        at = _KNOTS + 2 * k
        total += max((tables[row, at - 1] + tables[row, at + 1]) / 2 + (before - tables[row, at]) / 12, 0.0)
        before, tables[row, at] = tables[row, at], total
    low, high = first, first
    for k in range(first, last + 1):
        at = _KNOTS + 2 * k
        tables[row, at] /= total
        tables[row, at + 1] /= total
        low = k if tables[row, at] < 1e-8 else low
        high = k + 1 if tables[row, at] < 1 - 1e-8 else high
    for field, value in enumerate(
        (mode, width, mean, variance, 1.0 * first, 1.0 * last, 1.0 * low, 1.0 * high)
    ):
        tables[row, field] = value


@kernel
def knot_of(tables: Array, row: int, offset: float) -> float:
    """The fractional knot at some distance from the mode."""
    z = offset / (BEND * tables[row, WIDTH])
    return HALF + np.copysign(BEND / STEP * np.log(abs(z) + np.sqrt(1 + z * z)), z)


@kernel
def offset_of(tables: Array, row: int, knot: float) -> float:
    """The inverse of `knot_of`."""
    grown = np.exp((knot - HALF) * (STEP / BEND))
    return tables[row, WIDTH] * BEND / 2 * (grown - 1 / grown)


@kernel
def read(tables: Array, row: int, knot: float) -> tuple[float, float]:
    """The CDF at a fractional knot, and its slope for each knot."""
    if not knot > tables[row, FIRST]:
        return 0.0, 0.0
    if knot >= tables[row, LAST]:
        return 1.0, 0.0
    at, u = _KNOTS + 2 * int(knot), knot - int(knot)
    low, rise = tables[row, at], tables[row, at + 2] - tables[row, at]
    start, end = tables[row, at + 1], tables[row, at + 3]
    square, cube = 3 * rise - 2 * start - end, start + end - 2 * rise
    gained = u * (start + u * (square + u * cube))
    return low + min(max(gained, 0.0), rise), max(start + u * (2 * square + 3 * u * cube), 0.0)
