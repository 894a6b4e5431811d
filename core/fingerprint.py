"""A number that tells whether two fits saw the same outcomes, whatever the order or split of the rows."""

from collections.abc import Iterable
from math import isclose
from zlib import crc32

import numpy as np
from numba import njit

from bayeszoo.core.records import Array, read_only


@njit(cache=True, nogil=True)
def _scramble(bits: np.uint64) -> np.uint64:
    """The output function of Steele, Lea and Flood's SplitMix64."""
    bits += np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@njit(cache=True, nogil=True)
def _sum_of_hashes(bits: Array, weight: Array) -> float:
    total = 0.0
    for i in range(len(bits)):
        row = np.uint64(0)
        for j in range(bits.shape[1]):
            row += _scramble(bits[i, j])
        total += weight[i] * np.int64(_scramble(row) >> np.uint64(11))
    return total / 2.0**53


def fingerprint(values: Array, weight: Array) -> float:
    """The weighted sum of one hash in [0, 1) for each row of values, (n,) or (n, D). Parts add up."""
    rows = np.ascontiguousarray(values[:, None] if values.ndim == 1 else values, dtype=float)
    return _sum_of_hashes(read_only(rows.view(np.uint64)), read_only(weight))


def label_numbers(labels: Iterable[object]) -> Array:
    """A number to stand for each label in `fingerprint`, the same in every process."""
    return np.array([crc32(str(label).encode()) for label in labels], dtype=float)


def same(first: float, second: float) -> bool:
    """The order of summation moves the last few digits; one changed row moves the sum by about 0.3."""
    return isclose(first, second, rel_tol=1e-11)
