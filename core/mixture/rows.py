"""Rows as the compiled pass wants them, and that pass on all cores."""

from functools import reduce
from itertools import chain

import numpy as np

from bayeszoo.core.mixture.sweep import BLOCK, SOFT, Components, Rows, Tally, sweep
from bayeszoo.core.records import Array, read_only
from bayeszoo.core.threads import blocks, thread_map

# About a millisecond, in the units of `work`. Less is not worth handing to another thread.
_CHUNK_WORK = 12_000_000
#: Work that takes about 15 ms. A few dozen passes of this size may run unbroken, and Ctrl-C is still felt.
LONG_WORK = 200_000_000
# Threads take chunks in waves of this many, or of fewer if their tallies would hold more than 32 MB.
_WAVE, _WAVE_CELLS = 64, 4_000_000


def as_rows(values: Array, weights: Array | None = None) -> Rows:
    """Values (N, D), in which NaN is a missing cell, and frequency weights (N,)."""
    values = read_only(np.asarray(values, dtype=float))
    gaps = np.isnan(values) if values.size and np.isnan(values.min()) else None
    return Rows(values, np.ones(len(values)) if weights is None else np.array(weights, dtype=float), gaps)


def informative(rows: Rows) -> Rows:
    """Without the rows whose likelihood is 1 whatever the parameters: those with no weight or no cell."""
    keep = rows.weights > 0
    if rows.gaps is not None:
        keep &= ~rows.gaps.all(axis=1)
    return rows if keep.all() else as_rows(rows.values[keep], rows.weights[keep])


def work(rows: Rows, size: int, width: int) -> int:
    """The rough cost of one pass with `size` components whose factors have `width` columns."""
    count, columns = rows.values.shape
    return count * size * (columns * (width + 4) + 30) * (1 if rows.gaps is None else 6)


def chunks(rows: Rows, components: Components) -> list[slice]:
    """How one pass is cut for threads. It depends on the problem's size alone."""
    cost = work(rows, len(components.weight), components.factor.shape[2])
    parts = max(min(2 * (cost // (2 * _CHUNK_WORK)), _WAVE), cost // (10 * LONG_WORK), 1)
    return blocks(len(rows.values), BLOCK * (len(rows.values) // (parts * BLOCK) + 1))


def merge(one: Tally, other: Tally) -> Tally:
    """The tally of two sets of rows under the same components."""
    return Tally(
        one.log_likelihood + other.log_likelihood,
        one.origin,
        one.count + other.count,
        one.first + other.first,
        one.second + other.second,
    )


def tally(rows: Rows, components: Components, key: int = SOFT, threads: bool = True) -> Tally:
    """The log-likelihood and each component's statistics, with rows shared out as `key` says."""

    def one(part: slice) -> Tally:
        return sweep(*rows, part.start, part.stop, components, key, np.empty((0, 0)))

    parts = chunks(rows, components)
    if len(parts) == 1 or not threads:
        return reduce(merge, map(one, parts))
    waves = blocks(len(parts), min(max(_WAVE_CELLS // components.factor.size, 2), _WAVE))
    return reduce(merge, chain.from_iterable(thread_map(one, parts[wave]) for wave in waves))


def score(rows: Rows, components: Components, part: slice) -> tuple[Array, Array]:
    """The responsibilities (K, n) and log densities (n,) of a run of rows."""
    scores = np.empty((len(components.weight) + 1, part.stop - part.start))
    sweep(*rows, part.start, part.stop, components, SOFT, scores)
    return scores[:-1], scores[-1]


def column_moments(rows: Rows) -> tuple[Array, Array]:
    """Each column's mean and variance over its seen cells.

    A column without spread takes (1e-3 of its value) squared as its variance, else 1.
    """
    values, weights, gaps = rows
    if gaps is None:
        seen, origin = weights.sum(), values[0]
        offset = values - origin
    else:
        seen = np.maximum(weights @ ~gaps, 1e-300)
        origin = np.nan_to_num(values[gaps.argmin(axis=0), np.arange(values.shape[1])])
        offset = np.where(gaps, 0.0, values - origin)
    shift = weights @ offset / seen
    centre, variance = origin + shift, weights @ offset**2 / seen - shift**2
    return centre, np.where(variance > 0, variance, np.where(centre != 0, (1e-3 * centre) ** 2, 1.0))
