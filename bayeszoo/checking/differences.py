"""Measure how draws differ from a reference, in Monte Carlo standard errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from bayeszoo.checking.scale import TAILS, DistinctMarginals, Scale, blur, standard_scale
from bayeszoo.core.diagnostics import mixing, quantity_blocks
from bayeszoo.core.records import Array
from bayeszoo.core.reference import Reference
from bayeszoo.core.threads import blocks, thread_map
from bayeszoo.estimators.layout import Layout

MEAN_BOUND, SD_BOUND, CORRELATION_BOUND = 0.2, np.log(1.15), 0.2
#: Correlations are tested within runs of this many quantities.
JOINT_BLOCK = 600

#: No run should ever hold a draw this far out in a tail.
_IMPOSSIBLE = 1e-14
#: Distances from the mean, in sds, at which outlying draws are counted.
_FAR = np.array([5, 10])


def tests_of(
    quantity: object,
    aspect: object,
    difference: object,
    error: object,
    ess: object,
    bound: object = np.inf,
    z: object = None,
) -> pd.DataFrame:
    """Rows for `verdict.decide`, one for each test. Arguments broadcast.

    quantity: the row of the report's table. aspect: what is compared, to complete "the ... of p".
    difference, error: sampled minus reference, and its standard error. ess: the effective draws behind them.
    bound: how far the difference's 90% interval may reach for "agree". z: by default difference / error.
    """
    z = np.divide(difference, error) if z is None else z  # type: ignore[call-overload]
    columns = {"quantity": quantity, "aspect": aspect, "difference": difference, "error": error, "z": z}
    return pd.DataFrame(columns | {"ess": ess, "bound": bound})


def proportion_z(observed: Array, expected: Array, ess: Array) -> Array:
    """The signed root of the binomial deviance, which stays nearly normal for rare events."""
    deviance = 2 * ess * (rel_entr(observed, expected) + rel_entr(1 - observed, 1 - expected))
    return np.sign(observed - expected) * np.sqrt(np.maximum(deviance, 0))


def _with_reference(ess: Array, reference_ess: float) -> Array:
    """The effective size of a difference between two estimates."""
    return 1 / (1 / ess + 1 / reference_ess)


def _marginal_tests(
    names: pd.Index, series: Array, exact: Array, scale: Scale, reference_ess: float
) -> tuple[list[pd.DataFrame], Array]:
    """Location, spread and tails, and each quantity's lowest effective size. Standardises both arrays in place."""

    def measure(block: slice) -> Array:
        values = series[block]
        flat = values.reshape(len(values), -1)
        low, high = (scale.edges[block, level, None, None] for level in TAILS)
        beyond = [values <= low, values > high]
        with np.errstate(all="ignore"):
            flat[:], exact[block] = scale.standardise(flat, block), scale.standardise(exact[block], block)
            squares = (values - flat.mean(axis=1)[:, None, None]) ** 2
        return np.array(
            [
                *(part.mean(axis=(1, 2)) for part in (values, squares, *beyond)),
                *(mixing(part).ess for part in (values, squares, *beyond)),
                np.mean((exact[block] ** 2 - 1) ** 2, axis=1),
            ]
        )

    measured = np.concatenate(thread_map(measure, quantity_blocks(series)), axis=1)
    mean, variance, low, high, ess, ess_squares, ess_low, ess_high, variance_of_squares = measured
    n = _with_reference(ess, reference_ess)
    tests = [tests_of(names, "mean", mean, np.sqrt(np.maximum(variance, 1) / n), ess, MEAN_BOUND)]

    # A variance is nearly a scaled chi-square, whose deviance is far closer to normal than it is itself.
    ess_squares = np.fmin(ess_squares, np.where(ess < 100, ess, np.nan))
    freedom = 2 * _with_reference(ess_squares, reference_ess) / np.maximum(variance_of_squares, 1)
    z = np.sign(variance - 1) * np.sqrt(freedom * (variance - 1 - np.log(variance)))
    tests.append(
        tests_of(names, "spread", np.log(variance) / 2, (2 * freedom) ** -0.5, ess_squares, SD_BOUND, z)
    )

    for aspect, seen, expected, own in (
        ("lower tail", low, scale.below[:, TAILS[0]], ess_low),
        ("upper tail", high, 1 - scale.below[:, TAILS[1]], ess_high),
    ):
        # A chain that visits a tail too seldom also understates how long it stays there.
        own = np.fmin(own, ess_squares)
        n = _with_reference(own, reference_ess)
        tail = tests_of(
            names,
            aspect,
            seen - expected,
            np.sqrt(expected * (1 - expected) / n),
            own,
            z=proportion_z(seen, expected, n),
        )
        tests.append(tail[(expected > 0) & (expected < 1)])
    return tests, np.fmin(ess, ess_squares)


def _unit_rows(values: Array) -> Array:
    centred = values - values.mean(axis=1, keepdims=True)
    return (centred / centred.std(axis=1, keepdims=True)).astype(np.float32)


def correlation_tests(
    names: pd.Index, series: Array, exact: Array, ess: Array, exact_ess: float
) -> pd.DataFrame:
    """For each quantity, the partners with the largest z and with the widest reach of the interval."""
    sampled, truth = _unit_rows(series.reshape(len(series), -1)), _unit_rows(exact)
    observed, r = (rows @ rows.T / rows.shape[1] for rows in (sampled, truth))
    # The variance of a correlation's influence function, x y - r (x^2 + y^2) / 2, under the reference.
    squares = truth**2
    fourth, skewed = squares @ squares.T / truth.shape[1], (squares * truth) @ truth.T / truth.shape[1]
    own = np.diag(fourth)
    variance = fourth * (1 + r**2 / 2) - r * (skewed + skewed.T) + r**2 / 4 * np.add.outer(own, own)

    def error(variance: Array, ess: Array) -> Array:
        # The floor covers pairs that are tied together, where rounding is all that varies.
        return np.sqrt(np.maximum(variance, 0) / _with_reference(ess, exact_ess) + 0.002**2)

    pair_ess, gap = np.minimum.outer(ess, ess), np.abs(observed - r)
    np.fill_diagonal(gap, np.nan)
    rough = error(variance, pair_ess)
    partners = [
        np.argmax(np.nan_to_num(score, nan=-1), axis=1) for score in (gap / rough, gap + 1.645 * rough)
    ]
    pairs = np.column_stack([np.tile(np.arange(len(names)), 2), np.concatenate(partners)])
    i, j = np.unique(np.sort(pairs, axis=1), axis=0).T
    i, j = i[np.isfinite(gap[i, j])], j[np.isfinite(gap[i, j])]

    # A product can mix more slowly than its factors, so the most suspect pairs get their own effective size.
    sizes = pair_ess[i, j]
    suspects = np.argsort(-gap[i, j] / rough[i, j])[:50]
    x, y, rho = sampled[i[suspects]], sampled[j[suspects]], observed[i, j][suspects, None]
    influence = (x * y - rho * (x**2 + y**2) / 2).reshape(len(suspects), *series.shape[1:])
    sizes[suspects] = np.where(
        np.abs(rho[:, 0]) < 0.999, np.fmin(sizes[suspects], mixing(influence).ess), sizes[suspects]
    )
    aspect = [f"correlation with {name}" for name in names[j]]
    return tests_of(
        names[i],
        aspect,
        (observed - r)[i, j].astype(float),
        error(variance[i, j], sizes),
        sizes,
        CORRELATION_BOUND,
    )


def _range_tests(
    names: pd.Index, flat: Array, marginals: DistinctMarginals, resolution: float
) -> pd.DataFrame:
    """Single draws outside the support or absurdly far out, which the bins would hide."""
    low, high = flat.min(axis=1), flat.max(axis=1)
    below, above = marginals.cdf(
        np.column_stack([low + blur(low, resolution), high - blur(high, resolution)])
    ).T
    wild = (below < _IMPOSSIBLE) | (1 - above < _IMPOSSIBLE)
    return tests_of(names, "range", np.where(below < _IMPOSSIBLE, low, high), np.nan, np.inf, z=np.inf)[wild]


def _outlier_tests(
    names: pd.Index, series: Array, marginals: DistinctMarginals, suspect: Array
) -> pd.DataFrame:
    """A few far draws can inflate an sd while the bins see nothing. So count them where the sd is too large."""
    reach = np.where(suspect, marginals.sd, np.nan)[:, None] * _FAR
    low, high = np.split(
        marginals.cdf(marginals.mean[:, None] + np.hstack([-reach, reach]))[suspect], 2, axis=1
    )
    # The floor is the accuracy of CDFs that come from quadrature.
    expected = np.maximum(low + 1 - high, 1e-7).ravel()
    distance = np.abs(series[suspect] - marginals.mean[suspect, None, None])
    beyond = (distance[:, None] > reach[suspect, :, None, None]).reshape(-1, *series.shape[1:])
    # One long excursion counts as one draw.
    seen, ess = beyond.mean(axis=(1, 2)), np.fmin(mixing(beyond).ess, beyond[0].size)
    error, z = np.sqrt(expected / ess), proportion_z(seen, expected, ess)
    aspect = np.tile([f"share of draws beyond {far} sd" for far in _FAR], suspect.sum())
    return tests_of(names[suspect].repeat(len(_FAR)), aspect, seen - expected, error, np.inf, z=z)[
        seen > expected
    ]


@dataclass(frozen=True)
class Differences:
    """The outcome of comparing draws with a reference.

    table: by quantity, the columns that the report shows before the worst test's.
    tests: rows made by `tests_of`. count: how many tests were made, as `tests` may hold only the worst.
    kind, doubts: the reference's. notes: sentences for the report, such as the tolerance that was allowed.
    """

    table: pd.DataFrame
    tests: pd.DataFrame
    count: int
    kind: str
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def differences(layout: Layout, series: Array, reference: Reference, rng: np.random.Generator) -> Differences:
    """Compare draws shaped (quantity, chain, draw) with a reference."""
    resolution = float(np.finfo(series.dtype).eps) if series.dtype.kind == "f" else 1e-16
    names, marginals = layout.quantities[layout.distinct], DistinctMarginals(layout, reference)
    series = np.ascontiguousarray(series[layout.distinct], dtype=float)
    flat, notes = series.reshape(len(series), -1), []
    with np.errstate(all="ignore"):
        mean, sd = flat.mean(axis=1), flat.std(axis=1)
        table = pd.DataFrame(
            {
                "reference_mean": marginals.mean,
                "sampled_mean": mean,
                "reference_sd": marginals.sd,
                "sampled_sd": sd,
            },
            names,
        )
        if not np.isfinite(flat).all():
            return Differences(
                table, tests_of(names, "mean", np.nan, np.nan, np.nan), len(names), reference.kind
            )

        if reference.tolerance is not None:
            unit = np.where(np.isfinite(marginals.sd) & (marginals.sd > 0), marginals.sd, sd)
            gap, ess = (mean - marginals.mean) / unit, mixing(series).ess
            error = np.maximum(sd / unit, 1) / np.sqrt(ess)
            z = np.sign(gap) * np.maximum(np.abs(gap) - reference.tolerance, 0) / error + 0.0  # Not -0.0.
            tests = tests_of(names, "mean", gap, error, ess, reference.tolerance, z)
            note = (
                f"The reference is approximate, so only means are compared, allowing {reference.tolerance:g} sd. "
                "z counts only what exceeds that."
            )
            return Differences(table, tests, len(names), reference.kind, reference.doubts, (note,))

        size = 8000 if len(names) <= 2000 else 4000
        exact = np.ascontiguousarray(layout.flat(reference.draw(rng, size), (size,)).T[layout.distinct])
        scale = standard_scale(marginals, exact, resolution)
        parts = []
        if np.isinf(reference.ess):
            parts.append(_range_tests(names, flat, marginals, resolution))
            wide = scale.binned & scale.usable.any(axis=1) & (np.log(sd / marginals.sd) > SD_BOUND / 2)
            if wide.any():
                parts.append(_outlier_tests(names, series, marginals, wide))
        # Some quantities have one value only, in truth or after rounding. They must have that one in the draws.
        fixed = scale.binned & ~scale.usable.any(axis=1)
        offset = np.median(flat[fixed], axis=1) - np.median(exact[fixed], axis=1)
        wrong = np.abs(offset) > 1e-9 * np.abs(marginals.mean[fixed]) + 1e-30
        parts.append(tests_of(names[fixed], "value", offset, 0.0, np.inf, z=np.where(wrong, np.inf, 0.0)))

        marginal, ess = _marginal_tests(names, series, exact, scale, reference.ess)
        parts += [tests[~fixed[tests.index]] for tests in marginal]
        count, free = 4 * len(names), np.flatnonzero(~fixed)
        for block in blocks(len(free), JOINT_BLOCK):
            if len(chosen := free[block]) > 1:
                exact_ess = float(_with_reference(np.array(size), reference.ess))
                parts.append(
                    correlation_tests(names[chosen], series[chosen], exact[chosen], ess[chosen], exact_ess)
                )
                count += len(chosen) * (len(chosen) - 1) // 2
    if len(free) > JOINT_BLOCK:
        notes.append(f"Correlations are compared within runs of {JOINT_BLOCK} quantities.")
    tests = pd.concat([part for part in parts if len(part)], ignore_index=True)
    return Differences(table, tests, count, reference.kind, reference.doubts, tuple(notes))
