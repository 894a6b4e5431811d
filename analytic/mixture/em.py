"""A whole EM fit: search on a sketch of the rows, then climb on all of them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import isnan

import numpy as np

from bayeszoo.analytic.mixture.steps import extrapolate, log_prior, maximise, short_run
from bayeszoo.core.em import Climb, climb
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import Moments
from bayeszoo.core.mixture.conjugate import Hyper, moments
from bayeszoo.core.mixture.parameters import MixturePrior, as_variables, reorder
from bayeszoo.core.mixture.rows import sketch, tally
from bayeszoo.core.mixture.scales import Scales
from bayeszoo.core.mixture.search import STARTS, Judge, search
from bayeszoo.core.mixture.sweep import Components, Rows, Tally
from bayeszoo.core.records import Array, Draws, record

type Path = Climb[Components, tuple[Components, Tally]]

MAX_ITER, TOL = 1000, 1e-6
# Finalists this close, in nats a row, both take a few iterations on all rows before one is chosen.
_CLOSE, _PLAY_OFF = 0.02, 4


class CollapseError(InputError):
    """The likelihood has no maximum, because a component shrank onto a point, a line or a plane."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "A component collapsed onto too few distinct rows, or a column has no spread of its own, so the "
            "likelihood has no maximum. Use the default prior, fewer components or a simpler covariance_type."
        )


@record("mixture.fit")
class Fit:
    """The mode that EM found.

    estimate: `weight`, `mu` and `cov`.
    moments: each component's statistics under the responsibilities at the estimate.
    history: the log-likelihood plus the log prior, up to a constant, at the start and after each iteration.
    collapsed: whether the prior alone keeps some component from shrinking to nothing.
    """

    estimate: Draws
    moments: Moments
    log_likelihood: float
    history: Array
    converged: bool
    collapsed: bool

    def relabelled(self, covariance_type: str, order: Array) -> "Fit":
        """With component `order[j]` as number j."""
        estimate = reorder(covariance_type, self.estimate, order)
        statistics = Moments(self.moments.count[order], self.moments.mean[order], self.moments.scatter[order])
        return replace(self, estimate=estimate, moments=statistics)


def ascend(
    expect: Callable[[Components], Tally],
    prior: Hyper,
    start: Components | Path,
    max_iter: int,
    tol: float,
    accelerate: bool,
) -> Path:
    """Climb from a start, given the E-step. An accelerated iteration is three EM steps and a leap.

    The leap is kept only if it beats a plain step, so the objective never falls.
    """
    longest = 4.0

    def evaluate(components: Components) -> tuple[float, tuple[Components, Tally]]:
        if isnan(penalty := log_prior(components, prior)):
            raise CollapseError
        found = expect(components)
        return found.log_likelihood + penalty, (components, found)

    def step(state: tuple[Components, Tally]) -> Components:
        nonlocal longest
        once = maximise(state[1], prior)
        if not accelerate:
            return once
        objective, (_, found) = evaluate(once)
        twice = maximise(found, prior)
        leap, stride = extrapolate(state[0], once, twice, longest)
        if stride < 1.5:
            return twice
        penalty = log_prior(leap, prior)
        if not isnan(penalty) and (found := expect(leap)).log_likelihood + penalty >= objective:
            longest = max(longest, 2 * stride)
            return maximise(found, prior)
        longest = max(2.0, stride / 2)
        return twice

    return climb(evaluate, step, start, max_iter=max_iter, tol=tol, description="EM")


def fit(
    rows: Rows,
    prior: MixturePrior,
    scales: Scales,
    rng: np.random.Generator,
    start: Components | None = None,
    n_init: int = STARTS,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Fit:
    """Find the best mode, to within `tol` per row. From a given `start` this is plain EM, step for step."""
    hyper, tol = _with_mode(prior), tol * float(rows.weights.sum())
    if start is not None:
        return _result(
            ascend(partial(tally, rows), hyper, start, max_iter, tol, False),
            hyper,
            prior.covariance_type,
            scales,
        )
    found = _result(
        _best_path(rows, hyper, scales, rng, n_init, max_iter, tol), hyper, prior.covariance_type, scales
    )
    return found.relabelled(prior.covariance_type, np.lexsort(found.estimate["mu"].T[::-1]))


def refit(rows: Rows, prior: MixturePrior, scales: Scales, start: Components) -> Fit:
    """The mode nearest to a start, with its labels, reached to within a hundredth of a nat whatever the rows."""
    hyper, tol = _with_mode(prior), min(TOL * float(rows.weights.sum()), 0.01)
    return _result(
        ascend(partial(tally, rows), hyper, start, MAX_ITER, tol, True), hyper, prior.covariance_type, scales
    )


def _with_mode(prior: MixturePrior) -> Hyper:
    if prior.concentration < 1:
        raise InputError(
            "EM needs prior['concentration'] of at least 1: below that the weights have no mode."
        )
    return prior.compiled()


def _result(path: Path, prior: Hyper, covariance_type: str, scales: Scales) -> Fit:
    components, found = path.statistics
    return Fit(
        as_variables(covariance_type, components),
        moments(found),
        found.log_likelihood,
        path.history,
        path.converged,
        Judge(prior, scales)(components, found).collapsed,
    )


def _best_path(
    rows: Rows, prior: Hyper, scales: Scales, rng: np.random.Generator, n_init: int, max_iter: int, tol: float
) -> Path:
    sample = sketch(rows, len(prior.concentration), prior.scale.shape[1], rng)
    finalists = search(
        sample,
        prior,
        scales,
        lambda rows, start, steps, key: short_run(*rows, start, prior, steps),
        rng,
        n_init,
    )
    expect = partial(tally, rows)
    paths: list[Path] = []
    for candidate in finalists:
        if not paths or candidate.merit > finalists[0].merit - _CLOSE:
            with suppress(CollapseError):
                paths.append(ascend(expect, prior, candidate.components, min(_PLAY_OFF, max_iter), tol, True))
    if len(paths) > 1:
        paths.sort(key=lambda path: -Judge(prior, scales)(*path.statistics).merit)
    for path in paths:
        with suppress(CollapseError):
            return ascend(expect, prior, path, max_iter, tol, True)
    raise CollapseError
