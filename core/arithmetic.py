"""Small compiled pieces that the compiler can inline into a vector loop, which library calls prevent."""

import math

import numpy as np
from numba import njit

from bayeszoo.core.records import Array

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
# For functions that only other kernels call: their code is cached inside the caller's.
helper = njit(
    error_model="numpy",
    fastmath={"reassoc", "contract", "nsz"},
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_LN2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(19, 0, -2))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# A pivot this far below its diagonal entry is rounding error.
_SINGULAR = 1e-14


@helper
def exp_negative(x: float) -> float:
    """exp(x) for x <= 0. It is 0 below -300, so that later products are never subnormal, which is slow."""
    clipped = x if x > -300.0 else -300.0
    power = np.int32(clipped * (1 / _LN2) - 0.5)
    rest = clipped - power * _LN2
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    result = series * np.int64((power + 1023) << 52).view(np.float64)
    return result if x > -300.0 else 0.0


@helper
def log_positive(x: float) -> float:
    """ln(x) for a positive, normal x, from ln(m) = 2 atanh((m - 1) / (m + 1)) with m near 1."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (power << 52)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return np.int32(power) * _LN2 + ratio * series


@helper
def uniform(key: int, index: int) -> float:
    """Number `index` of the SplitMix64 stream `key` (Steele, Lea and Flood 2014), inside (0, 1).

    A row's number depends on its position alone, whichever thread reaches it.
    """
    z = np.uint64(key) + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def invert_cholesky(matrix: Array, size: int) -> None:
    """Overwrite A = matrix[:size, :size], read from its lower triangle, with the lower W for which W'W = inv(A).

    W holds NaN if A is singular.
    """
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for p in range(j):
                rest -= matrix[i, p] * matrix[j, p]
            if j < i:
                matrix[i, j] = rest * matrix[j, j]
            else:
                matrix[i, i] = 1 / math.sqrt(rest) if rest > _SINGULAR * matrix[i, i] else math.nan
    for i in range(size):
        for p in range(i):
            multiple = -matrix[i, p] * matrix[i, i]
            matrix[i, p] = matrix[p, i] = 0.0
            for j in range(p + 1):
                matrix[i, j] += multiple * matrix[p, j]
