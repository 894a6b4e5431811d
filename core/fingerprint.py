"""A number that tells whether two fits saw the same outcomes, whatever the order or split of the rows."""

from collections.abc import Iterable
from math import isclose
from zlib import crc32

import numpy as np
from numba import njit

from bayeszoo.core.records import Array, read_only
from bayeszoo.core.threads import blocks

_TILE = 512
_ONES = np.ones(_TILE)
#: Row-major values are turned round in blocks that stay in the cache.
_CELLS_AT_ONCE = 2**15


@njit(cache=True, nogil=True)
def _scramble(bits: np.uint64) -> np.uint64:
    """The output function of Steele, Lea and Flood's SplitMix64."""
    bits += np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _sum_of_hashes(columns: Array | tuple[Array, ...], weight: Array) -> float:
    """Tile by tile along the columns (D, n), so that the processor hashes several rows at once."""
    total, tile = 0.0, np.empty(_TILE, np.uint64)
    for start in range(0, len(columns[0]), _TILE):
        w = weight[start : start + _TILE] if len(weight) else _ONES[: len(columns[0]) - start]
        tile[:], part = 0, 0.0
        for j in range(len(columns)):
            values = columns[j][start:]
            for i in range(len(w)):
                tile[i] += _scramble(np.float64(values[i]).view(np.uint64))
        for i in range(len(w)):
            part += w[i] * np.int64(_scramble(tile[i]) >> np.uint64(11))
        total += part
    return total / 2.0**53


def fingerprint(values: Array, weight: Array) -> float:
    """The weighted sum of one hash in [0, 1) for each row of values, (n,) or (n, D). Parts add up."""
    columns, weight = np.atleast_2d(np.asarray(values, dtype=float).T), read_only(weight)
    size = len(weight) if columns.flags.c_contiguous else _CELLS_AT_ONCE // len(columns)
    return sum(
        _sum_of_hashes(read_only(columns[:, rows]), weight[rows])
        for rows in blocks(len(weight), max(size, 8))
    )


def fingerprint_of_columns(columns: Iterable[Array]) -> float:
    """`fingerprint` of unweighted rows, from a few columns (n,) of one float type, which are not copied."""
    return _sum_of_hashes(tuple(map(read_only, columns)), read_only(np.empty(0)))


def label_numbers(labels: Iterable[object]) -> Array:
    """A number to stand for each label in `fingerprint`, the same in every process."""
    return np.array([crc32(str(label).encode()) for label in labels], dtype=float)


def same(first: float, second: float) -> bool:
    """The order of summation moves the last few digits; one changed row moves the sum by about 0.3."""
    return isclose(first, second, rel_tol=1e-11)
