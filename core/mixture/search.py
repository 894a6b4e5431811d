"""Find the best mode: short runs from starts of several kinds, a knock-out among them, then repairs.

Each twin searches for itself, with its own random numbers and its own short run: EM steps or Gibbs sweeps.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle, islice, pairwise
from math import isfinite

import numpy as np

from bayeszoo.core.arithmetic import LOG_ROOT_TWO_PI
from bayeszoo.core.mixture.conjugate import Hyper, update
from bayeszoo.core.mixture.repair import missed_knots, repairs
from bayeszoo.core.mixture.rows import LONG_WORK, work
from bayeszoo.core.mixture.scales import PROBE, THIN, Scales, pivots
from bayeszoo.core.mixture.starts import new_key, starts
from bayeszoo.core.mixture.sweep import Components, Rows, Tally
from bayeszoo.core.threads import thread_map

#: `run(rows, components, steps, key)` gives where a short run ends and the tally of responsibilities there.
#: The tally's log-likelihood is NaN if the run broke down.
type Run = Callable[[Rows, Components, int, int], tuple[Components, Tally]]

STARTS = 12
_KINDS = ("plain", "local", "overall", "wide")
_FIRST_STEPS, _SECOND_STEPS, _REPAIR_STEPS = 5, 15, 8
# The next three are in nats a row. A collapsed fit must gain this much to be preferred: a spike on a few
# tied rows gains far less, and a real point mass far more.
_COLLAPSE_COST = 0.25
_SAME_FIT = 1e-4
# Two components that share one cluster give its rows several times this entropy.
_CRISP = 0.1
_THREAD_WORK = 800_000
# Below this much work a step costs less than setting up its run, so runs are made longer.
_FREE_WORK = 50_000


@dataclass(frozen=True)
class Candidate:
    """Where `hits` runs ended. `fit` is the log-likelihood per row."""

    components: Components
    tally: Tally
    fit: float
    collapsed: bool
    hits: int = 1

    @property
    def merit(self) -> float:
        """The prior density is left out: it peaks at small covariances, so it favours empty components."""
        return self.fit - _COLLAPSE_COST * self.collapsed


class Judge:
    """Rates where runs end, for one prior's covariance structure and one set of scales."""

    def __init__(self, prior: Hyper, scales: Scales) -> None:
        self._probe = prior._replace(kappa=0.0, nu=0.0, scale=PROBE * scales.local.reshape(prior.scale.shape))
        self._limit, self._flat = THIN * pivots(scales.white), scales.flat

    def __call__(self, components: Components, tally: Tally, hits: int = 1) -> Candidate:
        """A fit is collapsed if a component is empty, or lacks spread in a direction where the data has it."""
        counts = tally.count.tolist()
        spread = (pivots(update(tally, self._probe)[2]) <= self._limit).sum(axis=1).min()
        collapsed = min(counts) < 0.5 * min(1.0, sum(counts) / len(counts)) or spread + self._flat < len(
            self._limit
        )
        return Candidate(components, tally, tally.log_likelihood / sum(counts), bool(collapsed), hits)


def _entropy(candidate: Candidate) -> float:
    """Per row: how far the log-likelihood lies above its expectation had the assignments been seen."""
    (weight, _, factor), tally = candidate.components, candidate.tally
    if factor.shape[2] == 1:
        misfit = np.vdot(factor**2, tally.second)
    else:
        precision = factor.mT @ factor
        misfit = 2 * np.vdot(precision, tally.second) - np.vdot(pivots(precision), pivots(tally.second))
    level = np.log(weight) + np.log(pivots(factor)).sum(axis=1) - factor.shape[1] * LOG_ROOT_TWO_PI
    return float(candidate.fit - (tally.count @ level - misfit / 2) / tally.count.sum())


def _is_settled(best: Candidate) -> bool:
    return best.hits > 1 and not best.collapsed and _entropy(best) * len(best.tally.count) < _CRISP


def _thinnest(components: Components, scales: Scales) -> Scales:
    """The scales with the components' harmonic mean as the local covariance."""
    factor = components.factor
    if scales.local.ndim == 1:
        return replace(scales, local=1 / (components.weight @ factor[..., 0] ** 2))
    return replace(scales, local=np.linalg.inv(np.einsum("k,kij->ij", components.weight, factor.mT @ factor)))


def search(
    rows: Rows, prior: Hyper, scales: Scales, run: Run, rng: np.random.Generator, count: int = STARTS
) -> list[Candidate]:
    """The best one or two ends of up to `count` starts, best first; none if all broke down.

    With no more than the default `count`, two starts that reach one fit of well-parted clusters settle it.
    """
    size, total, judge = len(prior.concentration), rows.weights.sum(), Judge(prior, scales)
    cost = work(rows, size, prior.scale.shape[1])
    # Long runs go one at a time, with the threads inside each pass, because Ctrl-C reaches only this thread.
    threaded, patience = _THREAD_WORK < cost <= LONG_WORK, min(max(_FREE_WORK // cost, 1), 4)

    tries = Counter(islice(cycle(_KINDS), count if size > 1 else 1))

    def race(entries: list[tuple[Components, int]], steps: int, places: int) -> list[Candidate]:
        def attempt(job: tuple[tuple[Components, int], int]) -> tuple[Components, Tally, int]:
            (start, hits), key = job
            return *run(rows, start, patience * steps, key), hits

        jobs = [(entry, new_key(rng)) for entry in entries]
        ends = thread_map(attempt, jobs) if threaded else map(attempt, jobs)
        kept: list[Candidate] = []
        for components, tally, hits in sorted((e for e in ends if isfinite(e[1][0])), key=lambda e: -e[1][0]):
            if kept and kept[-1].fit - tally.log_likelihood / total < _SAME_FIT:
                kept[-1] = replace(kept[-1], hits=kept[-1].hits + hits)
            elif sum(not candidate.collapsed for candidate in kept) < places:
                kept.append(judge(components, tally, hits))
        return _ranked(kept)[:places]

    def begin(*kinds: str) -> list[Candidate]:
        entries = [entry for kind in kinds for entry in starts(rows, size, scales, kind, tries[kind], rng)]
        return race(entries, _FIRST_STEPS, 1 + count // 6)

    if size == 1:
        return begin("plain")
    best = begin("plain", "local")
    if best and count <= STARTS and _is_settled(best[0]) and not missed_knots(best[0].components, scales):
        return best[:1]
    best = _ranked(best + begin("overall", "wide"))[: 1 + count // 4]
    best = race([(candidate.components, 1) for candidate in best], _SECOND_STEPS, 2)

    failures = 0
    for _ in range(2 * size if best else 0):
        entries = [(start, 1) for start in repairs(best[0].components, best[0].tally, scales, failures)]
        if not failures and not best[0].collapsed:
            # One component that has found a thin cluster shows how to measure distance for the others.
            entries += starts(rows, size, _thinnest(best[0].components, scales), "local", 1, rng)
        mended = race(entries, _REPAIR_STEPS, 1)
        if mended and mended[0].merit > best[0].merit + 10 * _SAME_FIT:
            best, failures = _ranked(race([(mended[0].components, 1)], _SECOND_STEPS, 1) + best[:1]), 0
        elif (failures := failures + 1) > min(size // 4, 4):
            break
    return best


def _ranked(candidates: list[Candidate]) -> list[Candidate]:
    """Best first, without repeats of one fit."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.merit)
    return ranked[:1] + [
        worse for better, worse in pairwise(ranked) if better.merit - worse.merit >= _SAME_FIT
    ]
