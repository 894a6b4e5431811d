"""k-means with greedy k-means++ seeds (Arthur and Vassilvitskii 2007), compiled.

scikit-learn's takes a millisecond before it sees a row, and a small fit runs a dozen of these.
"""

import math

import numpy as np

from bayeszoo.core.arithmetic import helper, kernel, uniform
from bayeszoo.core.records import Array

#: The key that seeds without chance: each seed is the point farthest from the origin and from those before.
FARTHEST = -1
#: One compiled call visits about this many cells, in a tenth of a second, so that Ctrl-C is felt.
CELLS_A_CALL = 50_000_000
_RUN = 64


@helper
def squared_distances(points: Array, centre: Array, out: Array) -> None:
    """The points' squared distances from a centre, four columns at a time."""
    for r in range(len(out)):
        out[r] = 0.0
    whole = len(points) - len(points) % 4
    for j in range(0, whole, 4):
        a, b, c, d = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
        for r in range(len(out)):
            out[r] += (
                (points[j, r] - a) ** 2
                + (points[j + 1, r] - b) ** 2
                + (points[j + 2, r] - c) ** 2
                + (points[j + 3, r] - d) ** 2
            )
    for j in range(whole, len(points)):
        at = centre[j]
        for r in range(len(out)):
            out[r] += (points[j, r] - at) ** 2


@helper
def _pick(weights: Array, distance: Array, level: float) -> int:
    """The point at quantile `level` of weight x distance or, for a negative level, the farthest."""
    best, total = 0, 0.0
    if level < 0:
        for r in range(len(distance)):
            if distance[r] > total:
                best, total = r, distance[r]
        return best
    for r in range(len(distance)):
        total += weights[r] * distance[r]
    total *= level
    # Whole runs are skipped first, because their sums vectorise.
    for best in range(0, len(distance), _RUN):
        run, shares, lengths = 0.0, weights[best : best + _RUN], distance[best : best + _RUN]
        for r in range(len(shares)):
            run += shares[r] * lengths[r]
        if total <= run:
            break
        total -= run
    while best < len(distance) - 1 and total > weights[best] * distance[best]:
        total -= weights[best] * distance[best]
        best += 1
    return best


@helper
def _recentre(points: Array, weights: Array, label: Array, centres: Array) -> None:
    (columns, count), size = points.shape, len(centres)
    sums, mass = np.zeros((size, columns)), np.zeros(size)
    for r in range(count):
        own, weight = np.uint64(label[r]), weights[r]  # Unsigned, which spares the test for a negative index.
        mass[own] += weight
        for j in range(columns):
            sums[own, j] += weight * points[j, r]
    for k in range(size):
        for j in range(columns if mass[k] > 0 else 0):
            centres[k, j] = sums[k, j] / mass[k]


@kernel
def _advance(
    points: Array,
    weights: Array,
    rounds: int,
    key: int,
    centres: Array,
    nearest: Array,
    label: Array,
    before: float,
    begin: int,
    end: int,
) -> tuple[bool, float]:
    """Take steps `begin` to `end`, and return whether that was all, and the last round's distortion.

    A step measures the distances from one centre. The first round seeds the centres, and later ones move them.
    """
    (columns, count), size = points.shape, len(centres)
    candidate, distance, tried = np.zeros(columns), np.empty(count), np.empty(count)
    trials = 1 if key == FARTHEST or rounds == 0 else 2 + int(math.log(size))
    if begin == 0:
        squared_distances(points, candidate, nearest)
    for step in range(begin, end):
        k, least = step % size, math.inf
        for trial in range(0 if step >= size else trials if k else 1):
            level = -1.0 if key == FARTHEST else uniform(key, k * trials + trial)
            if (k == 0 or rounds == 0) and key != FARTHEST:
                for r in range(count):
                    nearest[r] = 1.0
            pick = _pick(weights, nearest, level)
            for j in range(columns):
                candidate[j] = points[j, pick]
            squared_distances(points, candidate, tried)
            left = 0.0
            for r in range(count):
                left += weights[r] * min(tried[r], nearest[r])
            if trial == 0 or left < least:
                least, distance, tried = left, tried, distance
                for j in range(columns):
                    centres[k, j] = candidate[j]
        if k == 0 and step > 0:
            distortion = total = 0.0
            for r in range(count):
                distortion += weights[r] * nearest[r]
                total += weights[r]
            if step // size > rounds or distortion / total > 0.999 * before:
                return True, distortion / total
            before = distortion / total
            _recentre(points, weights, label, centres)
        if step >= size:
            squared_distances(points, centres[k], distance)
        for r in range(count):
            closer = (k == 0) | (distance[r] < nearest[r])
            label[r] = k if closer else label[r]
            nearest[r] = distance[r] if closer else nearest[r]
    return False, before


def kmeans(points: Array, weights: Array, size: int, rounds: int, key: int) -> tuple[Array, float]:
    """Centres (size, D) of points (D, N) after at most `rounds` of Lloyd's steps, and their distortion.

    The distortion is the mean squared distance to the nearest centre. With no rounds the centres are plain
    random points, and the distortion means nothing.
    """
    columns, count = points.shape
    state = np.zeros((size, columns)), np.empty(count), np.empty(count, np.int64)
    done, distortion, step, stride = False, math.inf, 0, max(CELLS_A_CALL // ((columns + 8) * count), 1)
    while not done:
        done, distortion = _advance(points, weights, rounds, key, *state, distortion, step, step + stride)
        step += stride
    return state[0], distortion
