"""A whole EM fit: search on a sketch of the rows, then climb on all of them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf, isnan, nan

import numpy as np

from bayeszoo.analytic.mixture.steps import SHORT_TOL, extrapolate, log_prior, maximise, short_run
from bayeszoo.core import interrupts
from bayeszoo.core.em import Climb, climb
from bayeszoo.core.errors import InputError
from bayeszoo.core.gaussian import Moments
from bayeszoo.core.mixture.conjugate import Hyper, moments
from bayeszoo.core.mixture.parameters import MixturePrior, as_variables, reorder
from bayeszoo.core.mixture.parts import Parts, Source, as_parts, sketch
from bayeszoo.core.mixture.rows import LONG_WORK, tally, work
from bayeszoo.core.mixture.scales import Scales
from bayeszoo.core.mixture.search import STARTS, Candidate, Judge, search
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
    rows: Source,
    prior: MixturePrior,
    scales: Scales,
    rng: np.random.Generator,
    start: Components | None = None,
    n_init: int = STARTS,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Fit:
    """Find the best mode, to within `tol` per row. From a given `start` this is plain EM, step for step."""
    parts, hyper, structure = as_parts(rows), _with_mode(prior), prior.covariance_type
    tol *= parts.total
    if start is not None:
        return _result(ascend(parts.tally, hyper, start, max_iter, tol, False), hyper, structure, scales)
    sample = sketch(rows, prior.size, prior.components.width, rng)
    finalists = search(sample, hyper, scales, partial(_short_run, hyper), rng, n_init)
    found = _result(_best_path(parts, hyper, scales, finalists, max_iter, tol), hyper, structure, scales)
    return found.relabelled(structure, np.lexsort(found.estimate["mu"].T[::-1]))


@interrupts.safely()
def refit(rows: Source, prior: MixturePrior, scales: Scales, start: Components, nats: float = inf) -> Fit:
    """The mode nearest to a start, with its labels, to within the default tolerance and `nats` in all."""
    parts, hyper = as_parts(rows), _with_mode(prior)
    path = ascend(parts.tally, hyper, start, MAX_ITER, min(TOL * parts.total, nats), True)
    return _result(path, hyper, prior.covariance_type, scales)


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


def _short_run(prior: Hyper, rows: Rows, start: Components, steps: int, key: int) -> tuple[Components, Tally]:
    """The search's `Run`. EM needs no random numbers, so the key is unused."""
    if work(rows, len(start.weight), start.factor.shape[2]) <= LONG_WORK:
        return short_run(*rows, start, prior, steps)
    try:
        return ascend(
            partial(tally, rows), prior, start, steps, SHORT_TOL * rows.weights.sum(), False
        ).statistics
    except CollapseError:
        return start, tally(rows, start)._replace(log_likelihood=nan)


def _best_path(
    parts: Parts, prior: Hyper, scales: Scales, finalists: list[Candidate], max_iter: int, tol: float
) -> Path:
    """Climb on all the rows from the best of the search's ends that does not collapse."""
    expect = parts.tally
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
