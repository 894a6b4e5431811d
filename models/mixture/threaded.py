"""The step of a whole fit, whose chains run side by side."""

from collections.abc import Iterator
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
        kept: list[list[Point]] = [[] for _ in chains]
        factor = chains[0].components.factor
        cost = self._cost + factor.size * factor.shape[2] + _IDLE_WORK

        def advance(index: int) -> None:
            chain = chains[index]
            drawn = chain.draw(self._prior, min(1 + LONG_WORK // (cost * chain.sweeps), length - chain.made))
            if chain.made > chain.tune:
                kept[index].append(self._write(drawn))

        # A long sweep has threads of its own, and may keep more cores busy than the chains would.
        threads = min(len(chunks(self._rows, chains[0].components)), cores())
        while behind := [index for index, chain in enumerate(chains) if chain.made < length]:
            overlap = cost <= LONG_WORK and len(behind) >= threads
            list((thread_map if overlap else map)(advance, behind))
            self._on_draws(sum(chain.made for chain in chains))
        for chain in chains:
            for batch in kept.pop(0):
                for values in zip(*batch.values(), strict=True):
                    yield start | dict(zip(batch, values, strict=True)), [{"sweeps": chain.sweeps}]

    def step(self, point: Point) -> Step:
        self._steps = self._steps or self._run(point)
        return next(self._steps)
