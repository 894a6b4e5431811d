"""Places for a mixture to start from, of four kinds.

Three are k-means, measuring distance in each column's sd ("plain"), in the local covariance or in the overall
one. The last two see clusters that are long, thin or correlated. The fourth kind puts wide components on
random rows, which suits clusters that cross or lie inside each other.
"""

from functools import partial

import numpy as np

from bayeszoo.core.matrices import diagonal
from bayeszoo.core.mixture.kmeans import kmeans
from bayeszoo.core.mixture.rows import LONG_WORK
from bayeszoo.core.mixture.scales import Scales, complete, factor_of, pivots
from bayeszoo.core.mixture.sweep import Components, Rows
from bayeszoo.core.records import Array
from bayeszoo.core.threads import thread_map

_LLOYD_ROUNDS = 10
_THREAD_WORK = 1_000_000
# With this many columns k-means costs less than a short run, so it gets twice the tries if they disagree.
_MANY_COLUMNS = 8
# Once the least distortion has been found twice, partitions this many times worse are not worth a run.
_CLEARLY_WORSE = 1.1


def new_key(rng: np.random.Generator) -> int:
    """The key of a fresh stream of random numbers for compiled code."""
    return int(rng.bit_generator.random_raw() >> 1)


def _white(kind: str, scales: Scales) -> Array:
    if kind == "local":
        return scales.white
    if kind == "plain" and scales.overall.ndim == 2:
        return np.diag(diagonal(scales.overall) ** -0.5)
    return factor_of(scales.overall)


def starts(
    rows: Rows, size: int, scales: Scales, kind: str, count: int, rng: np.random.Generator
) -> list[tuple[Components, int]]:
    """Up to `count` distinct starts of one kind, each with the number of tries that gave it."""
    if not count:
        return []
    values, weights, gaps = complete(rows, size) or rows
    centred = (values - scales.centre if gaps is None else np.where(gaps, 0.0, values - scales.centre)).T
    white, matrices = _white(kind, scales), scales.local.ndim == 2
    dense = matrices and kind != "plain"
    points = white @ centred if dense else np.multiply(pivots(white)[:, None], centred, order="C")
    rounds = 0 if kind == "wide" else _LLOYD_ROUNDS
    run = partial(kmeans, points, weights, size, rounds)
    threaded = _THREAD_WORK < (len(points) + 8) * len(weights) * size < LONG_WORK

    distinct: dict[str, tuple[Array, float, int]] = {}
    for _ in range(2 if rounds and len(points) >= _MANY_COLUMNS else 1):
        keys = [new_key(rng) for _ in range(count)]
        for places, distortion in thread_map(run, keys) if threaded else map(run, keys):
            if not rounds and len(set(map(np.ndarray.tobytes, places))) < size:
                continue  # Components that start alike stay alike.
            name = f"{distortion:.4e}" if rounds else str(len(distinct))
            distinct[name] = (places, distortion, distinct[name][2] + 1 if name in distinct else 1)
        ranked = sorted(distinct.values(), key=lambda found: found[1])[:count]
        if ranked and ranked[0][2] > 1:
            break

    if ranked and ranked[0][2] > 1:
        ranked = [found for found in ranked if found[1] <= _CLEARLY_WORSE * ranked[0][1]]
    result, back = [], np.linalg.inv(white).T if matrices else 1 / white.T
    for places, distortion, tries in ranked:
        mean = scales.centre + (places @ back if matrices else places * back)
        sharpness = 2 * (len(points) / distortion) ** 0.5 if rounds and distortion > 1e-30 else 1.0
        factor = np.repeat(sharpness * white[None], size, axis=0)
        result.append((Components(np.full(size, 1 / size), np.ascontiguousarray(mean), factor), tries))
    return result
