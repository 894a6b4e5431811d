"""The blocked Gibbs sweep: every row's component and missing cells at once, then every parameter at once.

Assignments are tallied as they are drawn and never stored. Given them, the weights are Dirichlet and each
component is normal-inverse-Wishart. With scale' = inv(C'C), a precision is W'W for W = A C, where A is lower
triangular with A[i, i]^2 ~ ChiSquared(nu' - d + 1 + i) and standard normals below (Bartlett).
"""

import math

import numpy as np

from bayeszoo.core.arithmetic import kernel
from bayeszoo.core.errors import InputError
from bayeszoo.core.mixture.conjugate import Hyper, update
from bayeszoo.core.mixture.parts import sketch
from bayeszoo.core.mixture.rows import chunks, tally
from bayeszoo.core.mixture.scales import Scales
from bayeszoo.core.mixture.search import search
from bayeszoo.core.mixture.starts import new_key
from bayeszoo.core.mixture.sweep import Components, Rows, Tally, sweep
from bayeszoo.core.records import Array

# A gamma variate of small shape can underflow to zero, whose logarithm no transform could hold.
_TINY = 1e-200
# A sweep wanders where an EM step climbs, so the search gives it more of them.
_SWEEPS_PER_STEP = 3


@kernel
def draw_parameters(found: Tally, prior: Hyper, rng: np.random.Generator) -> Components:
    """One draw from the posterior given the assignments."""
    mean, nu, factor = update(found, prior)
    size, columns, width = factor.shape
    weight, offset, total = np.empty(size), np.empty(columns), 0.0
    for k in range(size):
        weight[k] = max(rng.standard_gamma(prior.concentration[k] + found.count[k]), _TINY)
        total += weight[k]
        if prior.tied and k > 0:
            for i in range(columns):
                for j in range(width):
                    factor[k, i, j] = factor[0, i, j]
        else:
            # From the last row up, so that the rows of C which a row of W needs are still there.
            for i in range(columns - 1, -1, -1):
                if prior.spherical and i < columns - 1:
                    factor[k, i, 0] = factor[k, i + 1, 0]
                    continue
                place = min(i, width - 1)
                chi = math.sqrt(2 * max(rng.standard_gamma((nu[k] - width + 1 + place) / 2), _TINY))
                for j in range(place + 1):
                    factor[k, i, j] *= chi
                for p in range(place):
                    normal = rng.standard_normal()
                    for j in range(p + 1):
                        factor[k, i, j] += normal * factor[k, p, j]
        spread = 1 / math.sqrt(prior.kappa + found.count[k])
        for i in range(columns):
            place, rest = min(i, width - 1), spread * rng.standard_normal()
            for j in range(place):
                rest -= factor[k, i, j] * offset[j]
            offset[i] = rest / factor[k, i, place]
            mean[k, i] += offset[i]
    for k in range(size):
        weight[k] /= total
    return Components(weight, mean, factor)


@kernel
def _sweeps(
    values: Array,
    weights: Array,
    gaps: Array | None,
    components: Components,
    prior: Hyper,
    rng: np.random.Generator,
    sweeps: int,
    out: Components,
) -> None:
    size, columns, width = components.factor.shape
    for draw in range(len(out.weight)):
        for _ in range(sweeps):
            key = np.int64(rng.random() * 2.0**62)
            found = sweep(values, weights, gaps, np.int64(0), len(values), components, key, np.empty((0, 0)))
            components = draw_parameters(found, prior, rng)
        for k in range(size):
            out.weight[draw, k] = components.weight[k]
            for i in range(columns):
                out.mean[draw, k, i] = components.mean[k, i]
                for j in range(width):
                    out.factor[draw, k, i, j] = components.factor[k, i, j]


def path(
    rows: Rows, components: Components, prior: Hyper, rng: np.random.Generator, sweeps: int, draws: int
) -> Components:
    """Draws (draw, ...) that lie `sweeps` apart.

    A weighted row moves as one, so the target is the posterior only for weights of 1.
    """
    out = Components(*(np.empty((draws, *part.shape)) for part in components))
    if len(chunks(rows, components)) == 1:
        _sweeps(*rows, components, prior, rng, sweeps, out)
        return out
    for draw in range(draws):
        for _ in range(sweeps):
            components = draw_parameters(tally(rows, components, new_key(rng)), prior, rng)
        out.weight[draw], out.mean[draw], out.factor[draw] = components
    return out


def advance(
    rows: Rows, components: Components, prior: Hyper, rng: np.random.Generator, sweeps: int
) -> Components:
    """The draw after some sweeps."""
    return Components(*(part[0] for part in path(rows, components, prior, rng, sweeps, 1)))


def find_start(rows: Rows, prior: Hyper, scales: Scales, rng: np.random.Generator) -> Components:
    """A draw from the best mode that short chains from scattered starts can find."""

    def run(sample: Rows, start: Components, steps: int, key: int) -> tuple[Components, Tally]:
        end = advance(sample, start, prior, np.random.default_rng(key), _SWEEPS_PER_STEP * steps)
        found = tally(sample, end)
        return end, found if np.isfinite(end.mean).all() else found._replace(log_likelihood=math.nan)

    ends = search(sketch(rows, len(prior.concentration), prior.scale.shape[1], rng), prior, scales, run, rng)
    if not ends:
        raise InputError(
            "The covariances are singular under this prior. Raise prior['scale'], or use the default."
        )
    return ends[0].components
