"""The collapsed Gibbs sampler as PyMC step methods."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor
from scipy import sparse

from bayeszoo.core.lda.prior import Prior
from bayeszoo.core.records import Draws
from bayeszoo.core.threads import thread_map
from bayeszoo.models.gibbs import GibbsStep, Point
from bayeszoo.models.lda.chain import Chain
from bayeszoo.models.lda.run import Run, Schedule, conclude
from bayeszoo.models.lda.tokens import Tokens


class _TopicStep(GibbsStep):
    """`vars` are "topic_word", "doc_topic" and, if the prior is learnt, "doc_topic_prior"."""

    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"log_joint": (np.float64, [])}

    def __init__(self, vars: Sequence[Any], prior: Prior, counts: sparse.csr_array, **options: Any) -> None:
        super().__init__(vars, **options)
        self.prior, self.tokens = prior, Tokens.of(counts)


class CollapsedGibbs(_TopicStep):
    """A step for any model that holds the topic model's variables; it can share a model with other steps.

    Each step draws the tokens' topics given the point, makes `sweeps` collapsed sweeps, and draws a new
    point given the topics. The variables must have no children but the words.
    """

    name = "lda_gibbs"

    def __init__(
        self,
        vars: Sequence[Any],
        prior: Prior,
        counts: sparse.csr_array,
        *,
        sweeps: int = 10,
        model: pm.Model | None = None,
        rng: Any = None,
    ) -> None:
        super().__init__(vars, prior, counts, model=model, rng=rng)
        model, self.sweeps = pm.modelcontext(model), sweeps
        self._maps: dict[str, tuple[str, Callable[..., Any], Callable[..., Any]]] = {}
        for value in self.vars:
            variable = model.values_to_rvs[value]
            maps: list[Callable[..., Any]] = [np.asarray, np.asarray]
            if transform := model.rvs_to_transforms[variable]:
                pairs = (variable.type(), transform.forward), (value.type(), transform.backward)
                maps = [pytensor.function([x], apply(x), mode="FAST_COMPILE") for x, apply in pairs]
            self._maps[variable.name] = value.name, maps[0], maps[1]

    def step(self, point: Point) -> tuple[Point, list[dict[str, float]]]:
        chain = Chain(self.tokens, self.prior, self.rng)
        chain.restart({name: backward(point[key]) for name, (key, _, backward) in self._maps.items()})
        for _ in range(self.sweeps):
            chain.sweep()
            joint = chain.survey(self.prior.learn)
        draw = chain.draw()
        values = {key: forward(draw[name]) for name, (key, forward, _) in self._maps.items()}
        return point | values, [{"log_joint": joint}]


class _Abandoned(Exception):
    """Ends a thread's work when nobody waits for it any more."""


class ThreadedChains(_TopicStep):
    """The step of a whole fit: one chain for each thread, on the untransformed model, with `cores=1`.

    PyMC asks for its chains one after another. So while it asks for the first, this step advances all of
    them side by side. The points that it returns are views of `draws` (chain, draw, ...). A chain's state is its
    assignments, which start at random; the incoming point is not needed. The first step includes the warm-up.
    After the last sweep, `sampled` and `orders` hold what `conclude` gives.
    """

    name = "lda_threaded_gibbs"

    def __init__(
        self,
        vars: Sequence[Any],
        prior: Prior,
        counts: sparse.csr_array,
        *,
        schedule: Schedule,
        chains: int,
        on_sweeps: Callable[[float], None] = lambda done: None,
        **options: Any,
    ) -> None:
        super().__init__(vars, prior, counts, **options)
        self.schedule, self.on_sweeps = schedule, on_sweeps
        self.runs: list[Run] = []
        self.draws: Draws = {
            name: np.empty((chains, schedule.draws, *shape))
            for name, shape in self.tokens.shapes(prior).items()
        }
        self._log_joint = np.empty((chains, schedule.draws))
        self._served = self._made = 0
        self._abandoned = threading.Event()

    def _checkpoint(self) -> None:
        if self._abandoned.is_set():
            raise _Abandoned
        self.on_sweeps(sum(run.done for run in self.runs))

    def _start(self, rng: np.random.Generator) -> Run:
        return Run(self.tokens, self.prior, self.schedule, rng, self._checkpoint)

    def _point(self, chain: int, draw: int) -> Point:
        return {name: values[chain, draw] for name, values in self.draws.items()}

    def _catch_up(self, chain: int) -> None:
        run = self.runs[chain]
        for draw in range(len(run.orders), self._made):
            run.advance()
            self._log_joint[chain, draw] = run.history[-1][1]
            if draw < self.schedule.draws - 1:
                run.chain.draw(self._point(chain, draw))

    def _finish(self) -> None:
        """The last draws, which on a large corpus are the only ones, wait until the spare averages are freed."""
        self.sampled, self.orders = conclude(self.runs)
        thread_map(lambda chain: self.runs[chain].chain.draw(self._point(chain, -1)), range(len(self.runs)))

    def step(self, point: Point) -> tuple[Point, list[dict[str, float]]]:
        chain, draw = divmod(self._served, self.schedule.draws)
        self._served += 1
        if draw == self._made:
            # On a small corpus, handing single draws to threads would cost more than making them.
            batch = 1 + 2**18 // sum(values.size for values in point.values())
            self._made = min(draw + batch, self.schedule.draws)
            try:
                self.runs = self.runs or thread_map(self._start, self.rng.spawn(len(self._log_joint)))
                thread_map(self._catch_up, range(len(self.runs)))
                if self._made == self.schedule.draws:
                    self._finish()
            except BaseException:
                self._abandoned.set()
                raise
        return point | self._point(chain, draw), [{"log_joint": self._log_joint[chain, draw]}]
