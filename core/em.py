"""The EM loop, written once: the stopping rule and the objective's history.

A model supplies `expect(parameters) -> (objective, statistics)` and `maximise(statistics) -> parameters`.
The loop never sees the data, so an E-step may run on threads, on chunks of a file or on a cluster.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from bayeszoo.core import progress
from bayeszoo.core.records import Array

# A ratio of successive gains nearer to one than this is rounding noise or a plateau.
_SLOWEST_RATE = 0.99


@dataclass(frozen=True, eq=False)
class Climb[P, S]:
    """Where EM stopped. `statistics` and the last entry of `history` are the E-step at `parameters`."""

    parameters: P
    statistics: S
    history: Array
    converged: bool

    @property
    def objective(self) -> float:
        return float(self.history[-1])

    @property
    def iterations(self) -> int:
        """The number of M-steps taken."""
        return len(self.history) - 1


def remaining_gain(history: Sequence[float] | Array) -> float:
    """The last gain plus all those still to come, if they keep shrinking at the last rate (Aitken).

    EM converges linearly, so on a slow climb one small gain says little about the distance to the top.
    """
    if len(history) < 2:
        return np.inf
    gain = abs(history[-1] - history[-2])
    before = abs(history[-2] - history[-3]) if len(history) > 2 else 0.0
    return float(gain / (1 - (min(gain / before, _SLOWEST_RATE) if before else _SLOWEST_RATE)))


def climb[P, S](
    expect: Callable[[P], tuple[float, S]],
    maximise: Callable[[S], P],
    start: P | Climb[P, S],
    *,
    max_iter: int,
    tol: float,
    description: str | None = None,
) -> Climb[P, S]:
    """Run EM from parameters, or go on with an earlier climb, until `max_iter` M-steps in all.

    It has converged once `remaining_gain` is below `tol`, in the objective's own units; `tol=0` never
    stops early. With a `description`, the work is announced as a progress task.
    """
    if isinstance(start, Climb):
        parameters, statistics, history = start.parameters, start.statistics, list(start.history)
    else:
        objective, statistics = expect(start)
        parameters, history = start, [objective]
    with progress.task(description) if description else nullcontext(lambda done: None) as update:
        while not (converged := remaining_gain(history) < tol) and len(history) <= max_iter:
            parameters = maximise(statistics)
            objective, statistics = expect(parameters)
            history.append(objective)
            update(len(history) - 1)
    return Climb(parameters, statistics, np.array(history), converged)


def unfinished(iterations: int) -> str:
    """The sentence for a climb that was cut short, as an estimator's `doubts_` hold it."""
    return f"EM was still improving after {iterations} iterations. Raise max_iter, or loosen tol."
