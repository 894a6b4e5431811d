"""New rows under S values of the parameters, given as `Components` with a leading axis of S."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from bayeszoo.core import progress
from bayeszoo.core.mixture.rows import score, work
from bayeszoo.core.mixture.sweep import BLOCK, Components, Rows
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, thread_map

# A block of rows takes at most about a tenth of a second, so that Ctrl-C is felt, and a few megabytes.
_BLOCK_WORK, _BLOCK_NUMBERS = 10**9, 2**19


def _each(draws: Components) -> Iterator[Components]:
    return map(Components._make, zip(*draws, strict=True))


def _by_block(rows: Rows, draws: Components, out: Array, function: Callable[[slice], Array]) -> Array:
    """Fill `out`, whose first axis is the rows, block by block."""
    count, size, _, width = draws.factor.shape
    per_row = max(count * work(rows, size, width) // max(len(out), 1), 1)
    length = max(BLOCK // 4, min(_BLOCK_WORK // per_row, _BLOCK_NUMBERS // (count + 4 * size)))
    with progress.task("Scoring", len(out)) as update:

        def fill(part: slice) -> None:
            out[part] = function(part)
            update(part.stop)

        thread_map(fill, blocks(len(out), length))
    return out


def _shares(rows: Rows, draws: Components, part: slice) -> Array:
    return reduce(np.add, (score(rows, one, part)[0] for one in _each(draws))).T / len(draws.weight)


def responsibilities(rows: Rows, draws: Components) -> Array:
    """P(component | row), averaged over the draws: (N, K)."""
    out = np.empty((len(rows.values), draws.weight.shape[1]))
    return _by_block(rows, draws, out, lambda part: _shares(rows, draws, part))


def most_probable(rows: Rows, draws: Components) -> Array:
    """The component with the highest of each row's `responsibilities`, (N,), without holding all of those."""
    out = np.empty(len(rows.values), dtype=int)
    return _by_block(rows, draws, out, lambda part: _shares(rows, draws, part).argmax(axis=1))


def log_densities(rows: Rows, draws: Components, part: slice) -> Array:
    """ln p(the seen cells of a row | draw), for a run of n rows: (S, n)."""
    result = np.empty((len(draws.weight), part.stop - part.start))
    for line, one in zip(result, _each(draws), strict=True):
        line[:] = score(rows, one, part)[1]
    return result


def log_predictive(rows: Rows, draws: Components) -> Array:
    """ln of each row's density, averaged over the draws: (N,)."""

    def average(part: slice) -> Array:
        each = log_densities(rows, draws, part)
        peak = each.max(axis=0)
        return peak if len(each) == 1 else peak + np.log(np.exp(each - peak).mean(axis=0))

    return _by_block(rows, draws, np.empty(len(rows.values)), average)


def density_band(rows: Rows, draws: Components, levels: Array) -> Array:
    """Each row's mean density over the draws, then its quantiles at the levels: (N, 1 + levels)."""

    def band(part: slice) -> Array:
        each = np.exp(log_densities(rows, draws, part))
        return np.column_stack([each.mean(axis=0), *np.quantile(each, levels, axis=0)])

    return _by_block(rows, draws, np.empty((len(rows.values), 1 + len(levels))), band)


def simulate(draws: Components, counts: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """`counts[s]` new rows from draw s, one draw after another, and their components."""
    (_, size, columns, width), total = draws.factor.shape, int(counts.sum())
    values, labels, start = rng.standard_normal((total, columns)), np.empty(total, dtype=int), 0
    for (weight, mean, factor), count in zip(_each(draws), counts, strict=True):
        if count:
            rows, label = values[start : start + count], labels[start : start + count]
            label[:] = rng.choice(size, count, p=weight)
            for k in np.unique(label):
                noise = rows[label == k]
                offset = noise @ np.linalg.inv(factor[k]).T if width > 1 else noise / factor[k].T
                rows[label == k] = mean[k] + offset
            start += count
    return values, labels
