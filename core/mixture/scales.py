"""The two scales of clustered data: its overall spread, and the much smaller spread inside a cluster.

A prior scaled from the first swamps tight clusters, and one made tiny instead rewards components for being
empty. So the rows are cut into cells, a few for each component, and the local scale is the harmonic mean of
the cells' covariances, which the thinnest cell decides in each direction. A knot, which is too small to get
a cell of its own, lowers that scale until it is not swamped. No mixture is fitted for this.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeszoo.core import interrupts
from bayeszoo.core.arithmetic import invert_cholesky
from bayeszoo.core.gaussian import Moments, has_correlations
from bayeszoo.core.matrices import diagonal
from bayeszoo.core.mixture.conjugate import moments
from bayeszoo.core.mixture.kmeans import FARTHEST, kmeans
from bayeszoo.core.mixture.knots import crowded_columns, find_knots
from bayeszoo.core.mixture.parts import Source, as_parts, sketch
from bayeszoo.core.mixture.rows import as_rows, column_moments, tally
from bayeszoo.core.mixture.sweep import Components, Rows
from bayeszoo.core.records import Array

_CELLS_PER_COMPONENT, _FEW_COLUMNS = 3, 10
# A cell of tied values counts as this share of the pooled variance, never as nothing.
_RIDGE = 1e-4
#: A scatter has no spread in a direction if, with PROBE times the local scale added, its sd there is still
#: THIN times less than the local one.
PROBE, THIN = 1e-3, 10.0
# A knot with less than _TIGHT of the local variance lowers it, to where the prior adds _ADDED to its scatter.
_TIGHT, _ADDED = 1 / 3, 0.05


@dataclass(frozen=True)
class Scales:
    """`centre` (D,); the `overall` and `local` covariances, (D, D) or as diagonals (D,); and `reach`, the
    squared distance of the farthest cell from the centre in local units. `flat` counts the directions in
    which the data as a whole has no spread. `knots` has a component for each small, tight group of rows, if any.
    """

    centre: Array
    overall: Array
    local: Array
    reach: float
    flat: int
    knots: Components | None = None

    @cached_property
    def white(self) -> Array:
        """The factor of the local covariance."""
        return factor_of(self.local)


def factor_of(covariance: Array) -> Array:
    """The factor (D, D) of a covariance matrix, or (D, 1) of a diagonal (D,)."""
    if covariance.ndim == 1:
        return covariance[:, None] ** -0.5
    factor = np.array(covariance, order="C")
    invert_cholesky(factor, len(factor))
    return factor


def pivots(factor: Array) -> Array:
    """The diagonals (..., D) of factors: 1 / the sd of each column given those before it."""
    return factor[..., 0] if factor.shape[-1] == 1 else diagonal(factor)


def complete(rows: Rows, size: int) -> Rows | None:
    """The rows without gaps, if they are enough to show where `size` components lie."""
    if rows.gaps is None:
        return rows
    keep = ~rows.gaps.any(axis=1)
    enough = keep.sum() >= min(0.5 * len(keep), 5 * size * (rows.values.shape[1] + 2))
    return as_rows(rows.values[keep], rows.weights[keep]) if enough else None


def _column_scales(rows: Rows, ordered: Array, variance: Array, size: int) -> tuple[Array, Array]:
    """For each column, the variance that rounding hides, and the variance that should be its unit of distance.

    That is its own, unless wide gaps part it into `size` tight groups. Such a column must outweigh the others.
    `ordered` (D, N) holds the sorted columns.
    """
    steps = ordered[:, 1:] - ordered[:, :-1]
    rounding, unit = np.zeros_like(variance), variance.copy()
    # Without ties, nothing shows that a column was rounded.
    for j in np.flatnonzero((steps == 0).any(axis=1)):
        rounding[j] = np.min(steps[j, steps[j] > 0]) ** 2 / 12 if steps[j].any() else 0.0
    for j in np.flatnonzero(steps.max(axis=1, initial=0) ** 2 > variance / 2) if size > 1 else ():
        edges = np.sort(ordered[j, np.argsort(steps[j], kind="stable")[1 - size :]])
        group = np.searchsorted(edges, rows.values[:, j])
        mass = np.maximum(np.bincount(group, rows.weights), 1e-300)
        offset = rows.values[:, j] - (np.bincount(group, rows.weights * rows.values[:, j]) / mass)[group]
        within = rows.weights @ offset**2 / mass.sum() + rounding[j]
        unit[j] = np.clip(4 * size**2 * within, 1e-12 * unit[j], unit[j])
    return rounding, unit


def _cells(rows: Rows, centre: Array, white: Array, count: int) -> Moments:
    """The statistics of k-means cells, with distance measured through the factor `white`."""
    matrices, centred = white.shape[1] > 1, (rows.values - centre).T
    points = white @ centred if matrices else np.multiply(white, centred, order="C")
    places, distortion = kmeans(points, rows.weights, count, 6, FARTHEST)
    mean = centre + (places @ np.linalg.inv(white).T if matrices else places / white.T)
    # Under so narrow a covariance each row belongs wholly to its nearest cell.
    sharp = np.repeat(white[None] * (1e3 / max(distortion, 1e-24) ** 0.5), count, axis=0)
    return moments(tally(rows, Components(np.ones(count), mean, sharp)))


def _knot_covariance(values: Array, floor: Array) -> Array:
    """The covariance of a knot's rows, shaped like `floor`, and sized by their median against stray rows."""
    (count, columns), offset = values.shape, values - values.mean(axis=0)
    cov = np.square(offset).mean(axis=0)
    if floor.ndim == 2:
        cov = (offset.T @ offset / count if count >= 2 * columns + 4 else np.diag(cov)) + np.diag(
            _RIDGE * cov
        )
    white = factor_of(cov + floor)
    distance = np.square(offset @ white.T if floor.ndim == 2 else offset * white.T).sum(axis=1)
    # The divisor is the median of a chi-squared with this mean (Wilson and Hilferty).
    mean = max(distance.mean(), 1.0)
    return cov * min(np.median(distance) / (mean * (1 - 2 / (9 * mean)) ** 3), 1) + floor


def _least(one: Array, other: Array) -> Array:
    """A covariance that is the smaller of two along each of their common axes."""
    if one.ndim == 1:
        return np.minimum(one, other)
    root = np.linalg.cholesky(one)
    white = np.linalg.inv(root)
    lengths, axes = np.linalg.eigh(white @ other @ white.T)
    half = root @ axes * np.clip(lengths, 1e-15, 1) ** 0.5
    return half @ half.T


def _knots(
    rows: Rows, centre: Array, local: Array, floor: Array, size: int, crowded: Array
) -> tuple[Components | None, Array]:
    """The rows' knots as components, and the local covariance, lowered towards `floor` where it would swamp one.

    A knot may be tight in all columns together, or in one of those that are `crowded`.
    """
    matrices, white, centred = local.ndim == 2, factor_of(local), (rows.values - centre).T
    knots, lower = [], local
    for j in [None, *(crowded if len(centre) > 1 else ())]:
        if j is None:
            points = white @ centred if matrices else white * centred
        else:
            points = centred[j, None] / (lower[j, j] if matrices else lower[j]) ** 0.5
        for members, variance in find_knots(points, size):
            own = rows.values[members]
            cov = _knot_covariance(own, _RIDGE * variance * lower)
            knots.append((len(own) / len(rows.weights), own.mean(axis=0), factor_of(cov)))
            if variance < _TIGHT:
                lower = _least(lower, floor + cov * max(_ADDED * len(own) / (white.shape[1] + 2), 1))
    return Components(*map(np.array, zip(*knots, strict=True))) if knots else None, lower


def _measure(rows: Rows, size: int, covariance_type: str, ridge: float) -> Scales:
    centre, variance = column_moments(rows)
    columns, total = len(centre), rows.weights.sum()
    correlated, spherical = has_correlations(covariance_type) and columns > 1, covariance_type == "spherical"
    width = columns if correlated else 1
    as_scale: Any = np.diag if correlated else np.asarray
    cells, finer = (
        int(min(max(size, min(each * size, total / (3 * width + 6))), max(total / 2, 1)))
        for each in (_CELLS_PER_COMPONENT, 2 * _CELLS_PER_COMPONENT)
    )
    ordered = rows.values.T.copy()
    ordered.sort()
    rounding, unit = _column_scales(rows, ordered, variance, size)
    unit = np.full(columns, unit.mean()) if spherical else unit
    found = _cells(rows, centre, np.diag(unit**-0.5) if correlated else factor_of(unit), cells)

    gap, squares = found.mean - centre, found.squares.sum(axis=0)
    scatter = found.scatter.sum(axis=0) + (gap.T * found.count @ gap if correlated else found.count @ gap**2)
    pooled = np.where(
        squares > 1e-24 * variance * total, squares / total, np.where(rounding, rounding, variance)
    )
    count, own = found.count, found.scatter
    if correlated and columns <= _FEW_COLUMNS:
        # Long clusters side by side are only told apart once the overall correlation is taken out.
        turned = _cells(
            rows, centre, factor_of(scatter + as_scale(total * (_RIDGE * pooled + 1e-12 * variance))), finer
        )
        count, own = np.concatenate([count, turned.count]), np.concatenate([own, turned.scatter])

    large = count >= 2 * width + 4
    count, own = count[large], own[large] + as_scale(np.maximum(rounding, _RIDGE * pooled))
    # With these divisors a cell's precision is unbiased.
    share = count * (count - width - 2) / max(count.sum(), 1)
    if not len(count):
        local = as_scale(np.maximum(pooled, rounding))
    elif correlated:
        local = np.linalg.inv(np.einsum("c,cij->ij", share, np.linalg.inv(own)))
        local = (local + local.T) / 2 + as_scale(rounding + ridge * diagonal(local))
    else:
        local = 1 / (share @ (1 / (own.mean(axis=1, keepdims=True) if spherical else own))) + rounding
    local = np.full(columns, local.mean()) if spherical else local
    knots = None
    # Only a component with a covariance of its own can fit a knot, and a sphere none that lies in one column.
    if size > 1 and covariance_type != "tied":
        # The widest component's scatter must stay invertible too, however tight the knot.
        floor = as_scale(rounding + (ridge * variance / 100 if correlated else 0))
        knots, local = _knots(
            rows, centre, local, floor, size, crowded_columns(ordered[:0] if spherical else ordered)
        )
    if spherical:
        local, scatter = np.full(columns, local.mean()), np.full(columns, scatter.mean())
    white = factor_of(local)
    reach = np.square(gap @ white.T if correlated else gap * white.T).sum(axis=1).max()
    flat = np.sum(~(pivots(factor_of(scatter + PROBE * local)) <= THIN * pivots(white)))
    return Scales(
        centre, scatter / total + local + as_scale(1e-12 * variance), local, float(reach), int(flat), knots
    )


@interrupts.safely()
def measure(rows: Source, size: int, covariance_type: str) -> Scales:
    """The scales of rows that hold `size` clusters. They follow a change of any column's units."""
    correlated, spherical = has_correlations(covariance_type), covariance_type == "spherical"
    parts = as_parts(rows)
    sample = sketch(rows, size, parts.columns if correlated else 1, np.random.default_rng(0))
    if len(sample.weights) < parts.count:
        sample = sample._replace(weights=np.ones(len(sample.weights)))
    if (whole := complete(sample, size)) is not None:
        # The ridge keeps a scatter of all the rows invertible when one column is a sum of others.
        return _measure(whole, size, covariance_type, min(1e-11 * max(parts.total, 1e3), 1e-3))

    alone = [measure(parts.column(place), size, "diag") for place in range(parts.columns)]
    centre, overall, local = np.hstack([(one.centre, one.overall, one.local) for one in alone])
    if spherical:
        overall, local = np.full_like(centre, overall.mean()), np.full_like(centre, local.mean())
    if correlated:
        overall, local = np.diag(overall), np.diag(local)
    return Scales(centre, overall, local, sum(one.reach for one in alone), sum(one.flat for one in alone))
