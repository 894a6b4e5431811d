"""What a sampler is asked for, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayeszoo.core.errors import InputError
from bayeszoo.core.records import Array, Draws, record

#: The most numbers that one run may store: 2 GB. A run peaks at about three times its trace.
MAX_TRACE_SIZE = 250_000_000


@dataclass(frozen=True)
class Sampling:
    """The length of a run, per chain, and its seed."""

    draws: int
    tune: int
    chains: int
    seed: int

    def spawn(self, count: int) -> list["Sampling"]:
        """The same settings under independent seeds."""
        seeds = np.random.SeedSequence(self.seed).generate_state(count)
        return [replace(self, seed=int(seed)) for seed in seeds]

    def require_room(self, parameters: int) -> None:
        """Refuse a run whose trace, warm-up included, would pass the limit."""
        size = (self.draws + self.tune) * self.chains * parameters
        if size > MAX_TRACE_SIZE:
            raise InputError(
                f"{self.chains} chains of {self.draws + self.tune:,} steps over {parameters:,} parameters "
                f"would take {8e-9 * size:.1f} GB, and the limit is {8e-9 * MAX_TRACE_SIZE:.0f} GB. "
                "Lower draws or chains, or use method='analytic'."
            )


def require_draws(draws: int, width: int) -> None:
    """Refuse draws of `width` numbers each that would pass the limit of a trace, before they are made."""
    if draws * width > MAX_TRACE_SIZE:
        raise InputError(
            f"{draws:,} draws of {width:,} numbers each would take {8e-9 * draws * width:,.1f} GB, and the limit "
            f"is {8e-9 * MAX_TRACE_SIZE:.0f} GB. Lower draws or n_samples."
        )


@record("trace")
class Trace:
    """Draws after warm-up, shaped (chain, draw, ...), and the sampler's statistics, shaped (chain, draw).

    `doubts` are whole sentences on trouble that only the sampler can see, such as chains in different modes.
    """

    draws: Draws
    stats: dict[str, Array] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()

    @property
    def divergences(self) -> int:
        return int(np.sum(self.stats.get("diverging", 0)))


def join(traces: Sequence[Trace]) -> Trace:
    """One trace from runs on parts of a model that are independent given the data."""
    draws = {name: values for trace in traces for name, values in trace.draws.items()}
    diverging = np.any([trace.stats["diverging"] for trace in traces], axis=0)
    return Trace(draws, {"diverging": diverging}, sum((trace.doubts for trace in traces), ()))
