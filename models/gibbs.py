"""What the Gibbs step methods share, and their run under `pm.sample`."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import pymc as pm
import pytensor
from pymc.step_methods import BlockedStep
from pymc.step_methods.compound import StepMethodState
from pymc.util import get_random_generator

from bayeszoo.core import progress
from bayeszoo.core.records import Array
from bayeszoo.core.trace import Sampling, Trace

type Point = dict[str, Array]


class GibbsStep(BlockedStep):
    """A step that updates the given random variables together. Subclasses draw only from `self.rng`."""

    _state_class = StepMethodState

    def __init__(self, vars: Sequence[Any], *, model: pm.Model | None = None, rng: Any = None) -> None:
        model = pm.modelcontext(model)
        self.vars = [model.rvs_to_values.get(variable, variable) for variable in vars]
        self.rng = get_random_generator(rng)


def sample(
    model: pm.Model,
    step: Any,
    sampling: Sampling,
    starts: Sequence[Point] | None = None,
    names: Sequence[str] | None = None,
) -> Trace:
    """Run a step's chains one after another, from one start each, and keep the named variables."""
    steps = count(1)
    # PyMC compiles functions for the start and for storing a point. Both are trivial: Python runs them sooner
    # than Numba could compile them.
    with (
        progress.task("Sampling", sampling.chains * (sampling.tune + sampling.draws)) as update,
        pytensor.config.change_flags(mode="FAST_COMPILE"),
    ):
        tree = pm.sample(
            sampling.draws,
            tune=sampling.tune,
            chains=sampling.chains,
            random_seed=sampling.seed,
            model=model,
            step=step,
            initvals=starts,
            var_names=names,
            cores=1,
            quiet=True,
            compute_convergence_checks=False,
            callback=lambda trace, draw: update(next(steps)),
        )
    if next(steps) <= sampling.chains * (sampling.tune + sampling.draws):
        raise KeyboardInterrupt  # PyMC swallows Ctrl-C and returns what it has.
    stats = tree["sample_stats"].data_vars if "sample_stats" in tree else {}
    return Trace(
        {name: values.to_numpy() for name, values in tree["posterior"].data_vars.items()},
        {name: values.to_numpy() for name, values in stats.items()},
    )
