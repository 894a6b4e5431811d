"""The CDF and the quantiles of a tabulated group, and of its difference and its ratio to the baseline."""

import numpy as np

from bayeszoo.analytic.decision.tables import (
    GAMMA,
    HIGH,
    LENGTH,
    LOW,
    MEAN,
    MODE,
    STEP,
    STUDENT,
    VARIANCE,
    WIDTH,
    kernel,
    knot_of,
    legendre,
    natural,
    offset_of,
    read,
    tabulate,
    unbounded,
)
from bayeszoo.core.records import Array

#: What a value measures: a group's own unbounded value, its difference to the baseline, or its ratio to it.
#: For a Beta or a Gamma the ratio is a logarithm.
OWN, DIFFERENCE, RATIO = 0, 1, 2


_POINTS, _WEIGHTS = legendre(14)
_PANEL = 4 / STEP


@kernel
def _moved(family: int, measure: int, x: float, factor: float, shift: float) -> float:
    """The unbounded value that lies a given difference or ratio beyond x."""
    if family == STUDENT or shift == 0 or (family == GAMMA and measure == RATIO):
        return factor * x + shift
    if measure == DIFFERENCE:
        return unbounded(family, natural(family, x) + shift)
    log_p = shift + min(x, 0.0) - np.log1p(np.exp(-abs(x)))
    return log_p - np.log(-np.expm1(log_p)) if log_p < 0 else np.inf


@kernel
def _below(
    family: int, measure: int, tables: Array, narrow: int, wide: int, factor: float, shift: float
) -> float:
    """P(wide <= narrow, moved). Over the narrower of the two the integrand is smooth, up to the other's ends."""
    ends = [0.0, 0.0]
    for side, field in enumerate((LOW, HIGH)):
        x = tables[wide, MODE] + offset_of(tables, wide, tables[wide, field])
        knot = knot_of(
            tables, narrow, _moved(family, measure, x, 1 / factor, -shift / factor) - tables[narrow, MODE]
        )
        ends[side] = min(max(knot, tables[narrow, LOW]), tables[narrow, HIGH])
    panels = int(np.ceil((ends[1] - ends[0]) / _PANEL))
    inside = mass = 0.0
    for panel in range(panels):
        for k in range(len(_POINTS)):
            knot = ends[0] + (panel + _POINTS[k]) * (ends[1] - ends[0]) / panels
            x = _moved(family, measure, tables[narrow, MODE] + offset_of(tables, narrow, knot), factor, shift)
            density = _WEIGHTS[k] * read(tables, narrow, knot)[1]
            inside += density * read(tables, wide, knot_of(tables, wide, x - tables[wide, MODE]))[0]
            mass += density
    low, high = read(tables, narrow, ends[0])[0], read(tables, narrow, ends[1])[0]
    return 1 - high + ((high - low) * inside / mass if mass > 0 else 0.0)


@kernel
def _probability(family: int, measure: int, tables: Array, weight: Array, value: float) -> float:
    """The CDF of a measure. `tables` holds the group at each node, and then the baseline at each node."""
    total = 0.0
    for j in range(len(weight)):
        base = len(weight) + j
        if measure == OWN:
            total += weight[j] * read(tables, j, knot_of(tables, j, value - tables[j, MODE]))[0]
            continue
        factor, shift, scale = 1.0, value, 1.0
        if measure == RATIO and family == STUDENT:
            # A Student-t is symmetric, so a negative multiple of it is a shifted positive one.
            factor = scale = max(abs(value), 1e-100)
            shift = (value - factor) * tables[base, MODE]
        elif measure == RATIO:
            scale = tables[j, MEAN] / tables[base, MEAN]
        if scale**2 * tables[base, VARIANCE] <= tables[j, VARIANCE]:
            total += weight[j] * _below(family, measure, tables, base, j, factor, shift)
        else:
            total += weight[j] * (1 - _below(family, measure, tables, j, base, 1 / factor, -shift / factor))
    return total


@kernel
def _rough(family: int, measure: int, tables: Array, weight: Array) -> tuple[float, float]:
    """A measure's centre and spread, by the delta method."""
    mean = within = between = seen = 0.0
    for j in range(len(weight)):
        base = len(weight) + j
        y, variance = tables[j, MEAN], tables[j, VARIANCE]
        if measure == OWN:
            y, variance = tables[j, MODE], tables[j, WIDTH] ** 2
        elif measure == DIFFERENCE:
            y, variance = y - tables[base, MEAN], variance + tables[base, VARIANCE]
        elif family == STUDENT:
            y /= tables[base, MEAN]
            variance = (variance + y * y * tables[base, VARIANCE]) / tables[base, MEAN] ** 2
        else:
            variance = np.log1p(
                variance / y / y + tables[base, VARIANCE] / tables[base, MEAN] / tables[base, MEAN]
            )
            y = np.log(y / tables[base, MEAN])
        seen += weight[j]
        between += weight[j] * (y - mean) ** 2 * (1 - weight[j] / seen)
        mean += weight[j] / seen * (y - mean)
        within += weight[j] * variance
    return mean, np.sqrt(within + between)


@kernel
def _quantile(family: int, measure: int, tables: Array, weight: Array, level: float, score: float) -> float:
    """The secant method on the CDF's log-odds, which halves its bracket wherever that is slow."""
    centre, spread = _rough(family, measure, tables, weight)
    x, low, high, last_x, last = centre + score * spread, -np.inf, np.inf, 0.0, 0.0
    slope = np.exp(-score * score / 2) / (np.sqrt(2 * np.pi) * level * (1 - level) * spread)
    for attempt in range(150):
        p = min(max(_probability(family, measure, tables, weight, x), 1e-16), 1 - 1e-16)
        excess = np.log(p / (1 - p) * (1 - level) / level)
        slope = (excess - last) / (x - last_x) if attempt else slope
        low, high = (x, high) if excess < 0 else (low, x)
        last_x, last, x = x, excess, x - excess / slope
        if abs(excess) < 1e-4 or high - low < 1e-10 * spread:
            return x if low <= x <= high else last_x
        reach = spread * 2.0**attempt
        if np.isinf(high - low):
            if not (low < x < high and abs(x - last_x) < reach and attempt < 8):
                x = last_x - np.copysign(reach, excess)
        elif not low < x < high or (attempt > 6 and attempt % 2):
            x = (low + high) / 2
    return x


@kernel
def evaluate(
    family: int,
    shared: Array,
    weight: Array,
    own: Array,
    baseline: Array,
    measures: Array,
    values: Array,
    scores: Array,
) -> Array:
    """Answer k questions about each group: `values` and `scores` are (G, k), and `baseline` is a row like `own`'s.

    Where the score is NaN the answer is the measure's CDF at the value. Elsewhere the value is a level, the score
    is its normal quantile, and the answer is the measure's quantile. A value of NaN is passed through.
    """
    nodes, result = len(weight), np.empty(values.shape)
    tables = np.empty((nodes * (1 + len(baseline)), LENGTH))
    for j in range(nodes * len(baseline)):
        tabulate(family, shared, j, baseline, np.int64(0), tables, nodes + j)
    for g in range(len(own)):
        ready = False
        for k in range(len(measures)):
            result[g, k] = values[g, k]
            if np.isnan(values[g, k]):
                continue
            for j in range(0 if ready else nodes):
                tabulate(family, shared, j, own, g, tables, j)
            ready = True
            if np.isnan(scores[g, k]):
                result[g, k] = _probability(family, measures[k], tables, weight, values[g, k])
            else:
                result[g, k] = _quantile(family, measures[k], tables, weight, values[g, k], scores[g, k])
    return result
