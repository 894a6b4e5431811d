"""Run NUTS on a PyMC model that is compiled once, whatever the data and its size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import nutpie
import pyarrow as pa
import pymc as pm

from bayeszoo.core import progress
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.threads import cores
from bayeszoo.core.trace import Sampling, Trace, join
from bayeszoo.models.compiler import Density, compile_density

#: After divergences a run is repeated with the next, more careful, acceptance rate.
ACCEPTANCE_RATES = (0.8, 0.95, 0.995)
#: A tail that is hardly longer than the spread needs no drawing in, which costs five more logs and exps.
_LEAST_STRETCH = 0.5
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "n_steps",
    "tree_depth": "depth",
    "lp": "logp",
}


@dataclass(frozen=True)
class Target:
    """A model and the data to sample it on.

    declare: a module-level function that declares the variables inside a model context. It gets each entry of
        `data` as a `pm.Data` of the same name, and must take every size from those, symbolically.
    data: float or integer arrays.
    start: for each free variable, the rough (centre, spread) of its unconstrained value. Chains start within
        two spreads of the centre, which also fixes the variable's shape. Both come from statistics of the data.
    finish: maps the unconstrained draws, shaped (chain, draw, ...), to the variables that users see.
    initial: optional; from a seed, one chain's own unconstrained start.
    tails: optional; the decay lengths of a variable's lower and upper tails, where a sparse prior makes them long.
    """

    declare: Callable[..., None]
    data: dict[str, Array]
    start: dict[str, tuple[Array, Array]]
    finish: Callable[[Draws], Draws]
    initial: Callable[[int], Draws] | None = None
    tails: dict[str, tuple[Array, Array]] = field(default_factory=dict)

    def model(self) -> pm.Model:
        """The model that is sampled; any PyMC sampler can run it."""
        with pm.Model(check_bounds=False) as model:
            self.declare(**{name: pm.Data(name, values) for name, values in self.data.items()})
        return model


_densities: dict[Any, Density] = {}


def _density(target: Target) -> Density:
    key = (target.declare, *((name, np.ndim(values)) for name, values in target.data.items()))
    if key not in _densities:
        with progress.task("Compiling the model"):
            _densities[key] = compile_density(target.model(), list(target.start), list(target.data))
    return _densities[key]


def _run(
    compiled: Any, sampling: Sampling, acceptance: float, **options: Any
) -> tuple[Array, dict[str, Array]]:
    with progress.task("Sampling", sampling.chains * (sampling.tune + sampling.draws)) as update:
        raw = nutpie.sample(
            compiled,
            draws=sampling.draws,
            tune=sampling.tune,
            chains=sampling.chains,
            cores=cores(),
            seed=sampling.seed,
            target_accept=acceptance,
            progress_bar=False,
            progress_callback=lambda chains: update(sum(chain.finished_draws for chain in chains)),
            return_raw_trace=True,
            **options,
        )
    points, stats = (
        [pa.record_batch(chain).slice(sampling.tune) for chain in part] for part in raw.get_arrow_trace()
    )
    if any(len(chain) < sampling.draws for chain in points):
        raise KeyboardInterrupt  # nutpie swallows Ctrl-C and returns what it has.
    flat = np.stack([chain.column(0).flatten().to_numpy().reshape(sampling.draws, -1) for chain in points])
    return flat, {
        ours: np.stack([chain.column(theirs).to_numpy(zero_copy_only=False) for chain in stats])
        for ours, theirs in _STATS.items()
    }


def sample(target: Target, sampling: Sampling, **options: Any) -> Trace:
    """Sample a target with nutpie, to which further options go."""
    shapes = {name: np.shape(centre) for name, (centre, _) in target.start.items()}

    def flattened(values: Callable[..., Any]) -> Array:
        return np.concatenate(
            [np.broadcast_to(values(name), shape).ravel() for name, shape in shapes.items()]
        )

    centre = flattened(lambda name: target.start[name][0])
    spread = flattened(lambda name: target.start[name][1])
    lower, upper = (flattened(lambda name, k=k: target.tails.get(name, (0, 0))[k]) for k in (0, 1))
    stretch = np.column_stack([lower, upper]) / spread[:, None] - 1
    frame = np.column_stack([centre, spread, np.where(stretch > _LEAST_STRETCH, stretch, 0)])
    sampling.require_room(centre.size)
    if not centre.size:  # Such as the shares of a single category.
        size = (sampling.chains, sampling.draws)
        nothing = {name: np.empty(size + shape) for name, shape in shapes.items()}
        return Trace(target.finish(nothing), {"diverging": np.zeros(size, dtype=bool)})
    compiled = _density(target).bind(frame, list(shapes.values()), list(target.data.values()))
    if (initial := target.initial) is not None:

        def position(seed: int) -> Array:
            return (flattened(initial(seed).get) - centre) / spread

        compiled = replace(compiled, initial_point_func=position)
    for acceptance in ACCEPTANCE_RATES:
        flat, stats = _run(compiled, sampling, acceptance, **options)
        # Smaller steps cannot help a run whose trajectories already reach the longest allowed.
        crawling = stats["n_steps"].mean() > 500
        if crawling or not stats["diverging"].any():
            break
    parts = np.split(flat, np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])[:-1], axis=2)
    free = {
        name: part.reshape(flat.shape[:2] + shapes[name]) for name, part in zip(shapes, parts, strict=True)
    }
    doubt = "NUTS needed its longest trajectories, so the posterior's shape is too extreme for it. Use a milder prior."
    return Trace(target.finish(free), stats, (doubt,) if crawling and stats["diverging"].any() else ())


def sample_parts(targets: Sequence[Target], sampling: Sampling) -> Trace:
    """Sample parts of a model that are independent given the data, each through its own compiled graph."""
    if len(targets) == 1:
        return sample(targets[0], sampling)
    return join([sample(*pair) for pair in zip(targets, sampling.spawn(len(targets)), strict=True)])
