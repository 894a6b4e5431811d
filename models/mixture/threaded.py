"""The step of a whole fit, whose chains run side by side."""

from collections.abc import Iterator
from operator import methodcaller
from typing import Any

import numpy as np
import pymc as pm

from bayeszoo.core import progress
from bayeszoo.core.mixture.rows import LONG_WORK, chunks
from bayeszoo.core.threads import cores, thread_map
from bayeszoo.core.trace import Sampling
from bayeszoo.models.gibbs import Point
from bayeszoo.models.mixture.step import MixtureGibbs

# What a sweep costs without any rows, in the units of `work`.
_IDLE_WORK = 20_000

type Step = tuple[Point, list[dict[str, Any]]]


class ThreadedChains(MixtureGibbs):
    """`MixtureGibbs` on an untransformed model of a mixture alone, for `pm.sample(cores=1, tune=0)`.

    PyMC asks for its chains one after another. So the first step warms up and runs all of them, in rounds of
    a few milliseconds on threads, and the steps then give out their draws. These are the draws that
    `MixtureGibbs` makes under the same `sampling`. `on_draws` is told how many are made, warm-up included.
    """

    name = "mixture_threaded_gibbs"

    def __init__(self, *, model: pm.Model, sampling: Sampling, on_draws: progress.Update) -> None:
        super().__init__(model=model)
        self._sampling, self._on_draws = sampling, on_draws
        self._steps: Iterator[Step] | None = None

    def _run(self, start: Point) -> Iterator[Step]:
        length, chains = self._sampling.tune + self._sampling.draws, []
        for rng in np.random.default_rng(self._sampling.seed).spawn(self._sampling.chains):
            rng.integers(2**30)  # `pm.sample` takes the first number of a chain's stream for itself.
            self.setup_chain(rng, self._sampling.tune, self._sampling.draws)
            self._resume(start)
            chains.append(self._chain)
        first, kept = chains[0], {chain: list[Point]() for chain in chains}
        cost = self._cost + first.components.factor.size * first.components.factor.shape[2] + _IDLE_WORK
        # A long sweep has threads of its own, and may keep more cores busy than the chains would.
        overlap = cost <= LONG_WORK and len(chains) >= min(len(chunks(self._rows, first.components)), cores())
        while first.made < length:
            queue = sorted(chains, key=lambda chain: -chain.sweeps)  # The slowest chain must never wait.
            count = min(1 + LONG_WORK // (cost * queue[0].sweeps), length - first.made)
            draw = methodcaller("draw", self._prior, count)
            for chain, drawn in zip(queue, (thread_map if overlap else map)(draw, queue), strict=True):
                if chain.made > chain.tune:
                    kept[chain].append(self._write(drawn))
            self._on_draws(first.made * len(chains))
        for chain in chains:
            for batch in kept.pop(chain):
                for values in zip(*batch.values(), strict=True):
                    yield start | dict(zip(batch, values, strict=True)), [{"sweeps": chain.sweeps}]

    def step(self, point: Point) -> Step:
        self._steps = self._steps or self._run(point)
        return next(self._steps)
