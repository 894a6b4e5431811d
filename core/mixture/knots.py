"""Knots: small, tight groups of rows, which k-means lumps with their neighbours.

Where the density is smooth, a ball around a row holds at most about 1/c of the rows within c times its radius,
even if the rows lie along a line. A ball that holds far more, for c of 2 or 4, is a knot. Only distinct rows
count, so that ties, rounding and frequency weights make none.
"""

import math

import numpy as np

from bayeszoo.core.arithmetic import kernel
from bayeszoo.core.mixture.kmeans import CELLS_A_CALL, squared_distances
from bayeszoo.core.records import Array

_PROBES, _ROWS_A_PROBE = 64, 8
# The log-likelihood ratio that a knot needs. Nine rows with nothing around them reach it.
_EVIDENCE = 12.0
# Squared radii are the powers of two from 2^_LOWEST up, so c levels make c times the radius.
_LOWEST, _LEVELS = -50, 80
_TIED = 1e-7
# A group with more than this share of the unit variance is an ordinary cluster.
_LOOSE = 0.7
# A column is crowded if a run of its values is under half the usual length, and far shorter than one nearby.
_RUN, _SHORTER = 12, 6.0


@kernel
def _balls(points: Array, probes: Array, radius: Array, evidence: Array) -> None:
    """For each probe, the squared radius at which the evidence of a knot first peaks, and that evidence."""
    columns, count = points.shape
    centre, distance, within = np.empty(columns), np.empty(count), np.empty(_LEVELS)
    widest = min(int(math.log2(columns + 8)) + 2 - _LOWEST, _LEVELS - 5)
    for p in range(len(probes)):
        for j in range(columns):
            centre[j] = points[j, probes[p]]
        squared_distances(points, centre, distance)
        for level in range(_LEVELS):
            within[level] = 0.0 if level else -1.0  # The probe itself is no evidence.
        for r in range(count):
            power = int(np.float64(distance[r]).view(np.int64) >> 52) - 1022
            within[np.uint64(min(max(power - _LOWEST, 0), _LEVELS - 1))] += 1
        for level in range(1, _LEVELS):
            within[level] += within[level - 1]
        for level in range(widest + 1):
            inner, ratio = within[level], 0.0
            for c in range(2, 5 if inner * math.log(4) > _EVIDENCE else 0, 2):
                both = within[level + c]
                if c * inner > both:
                    shell = (both - inner) * math.log(max(both - inner, 1.0) / (both - both / c))
                    ratio = max(ratio, inner * math.log(c * inner / both) + shell)
            if ratio > max(evidence[p], _EVIDENCE):
                radius[p], evidence[p] = math.ldexp(1.0, level + _LOWEST), ratio
            elif evidence[p]:
                break


@kernel
def _members(points: Array, probe: int, radius: float) -> tuple[Array, float]:
    """Which points lie within a squared radius of one of them, and their mean variance in a column."""
    columns, count = points.shape
    centre, distance, inside = np.empty(columns), np.empty(count), np.empty(count, np.bool_)
    for j in range(columns):
        centre[j] = points[j, probe]
    squared_distances(points, centre, distance)
    held = squares = 0.0
    for r in range(count):
        inside[r] = distance[r] < radius
        held += inside[r]
        squares += inside[r] * distance[r]
    for j in range(columns):
        shift = 0.0
        for r in range(count):
            shift += inside[r] * (points[j, r] - centre[j])
        squares -= shift * shift / held
    return inside, squares / ((held - 1) * columns)


def crowded_columns(ordered: Array) -> Array:
    """Which of the sorted columns (D, N) may hold a knot of their own. This is far cheaper than looking."""
    ends = ordered[:, ::_RUN]
    if ends.shape[1] < 6:
        return np.empty(0, dtype=int)
    spans = ends[:, 1:] - ends[:, :-1]
    usual = np.sort(spans)[:, spans.shape[1] // 2, None]
    short, long = np.minimum(spans[:, 2:], spans[:, :-2]), np.maximum(spans[:, 2:], spans[:, :-2])
    return np.flatnonzero(((short > 0) & (short < np.minimum(usual / 2, long / _SHORTER))).any(axis=1))


def find_knots(points: Array, size: int) -> list[tuple[Array, float]]:
    """Among points (D, N) in units of a usual cluster's sd: each knot's distinct points, and their variance.

    The probes are evenly spaced along one direction, so they do not depend on the points' order.
    """
    line = np.cos(np.arange(len(points))) @ points
    order = np.argsort(line)
    line = line[order]
    order = order[np.concatenate([[True], line[1:] - line[:-1] > _TIED])]
    points = points.take(order, axis=1)
    stride = max(len(order) // max(_PROBES, 2 * size), _ROWS_A_PROBE)
    probes = np.arange(stride // 2, len(order), stride)
    radius, evidence = np.zeros(len(probes)), np.zeros(len(probes))
    step = max(CELLS_A_CALL // points.size, 1)
    for first in range(0, len(probes), step):
        _balls(points, *(part[first : first + step] for part in (probes, radius, evidence)))

    knots = []
    while evidence.any():
        best = evidence.argmax()
        inside, variance = _members(points, probes[best], radius[best])
        # A much smaller ball inside this one is another knot.
        evidence[inside[probes] & (radius > radius[best] / 8)] = 0
        if variance < _LOOSE:
            knots.append((order[inside], variance))
    return knots
