"""The posteriors of the groups in a test, their marginals, and the table of decisions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayeszoo.analytic.decision import contest, integrals
from bayeszoo.analytic.decision.integrals import DIFFERENCE, OWN, RATIO
from bayeszoo.analytic.decision.tables import BETA, GAMMA, STUDENT
from bayeszoo.core.decision import MAX_NEGATIVE, Decisions
from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, thread_map

#: Degrees of freedom at which a Student-t is normal to the last digit.
_NORMAL = 1e18
_ONE_NODE, _NO_BASELINE = np.ones(1), np.empty((0, 3))


@dataclass(frozen=True)
class Arms:
    """G groups that are independent at each of J nodes, which have the probabilities `weight`.

    `shared` is (J, 2) and `own` (G, 3). At node j, group g is Beta or Gamma with the parameters
    shared[j] + own[g, :2], or Student-t with the location own[g, 0], the scale shared[j, 1] * own[g, 1] and
    own[g, 2] degrees of freedom. The methods are those of `core.reference.Marginals`.
    """

    family: int
    own: Array
    shared: Array
    weight: Array

    @classmethod
    def conjugate(cls, family: int, a: Array, b: Array) -> "Arms":
        """Independent Beta(a, b), or Gamma with shape a and rate b."""
        own = np.zeros((len(a), 3))
        own[:, 0], own[:, 1] = a, b
        return cls(family, own, np.zeros((1, 2)), _ONE_NODE)

    @classmethod
    def student(cls, location: Array, scale: Array, freedom: Array | float, tied: bool = False) -> "Arms":
        """Student-t groups. If `tied`, they are normal given one chi-square that divides all their variances."""
        own = np.empty((len(location), 3))
        own[:, 0], own[:, 1], own[:, 2] = location, scale, np.minimum(freedom, _NORMAL)
        if not tied or own[0, 2] == _NORMAL:
            return cls(STUDENT, own, np.array([[0.0, 1.0]]), _ONE_NODE)
        scores, k = np.linspace(-6, 6, 49 if own[0, 2] < 20 else 17), own[0, 2]
        stretch = np.sqrt(k / np.maximum(special.chdtri(k, special.ndtr(scores)), 1e-200))
        return _Tied(
            STUDENT,
            own * [1, 1, 0] + [0, 0, _NORMAL],
            np.c_[0 * scores, stretch],
            special.softmax(-(scores**2) / 2),
            k,
        )

    def _blocks(self, size: int) -> list[slice]:
        """Runs of groups with about `size` pairs of a group and a node."""
        return blocks(len(self.own), max(size // len(self.weight), 4))

    @cached_property
    def _distinct(self) -> tuple["Arms", Array]:
        """Groups with the same data have the same answers. Among few groups, looking for those does not pay."""
        if len(self.own) * len(self.weight) < 200:
            return self, np.arange(len(self.own))
        own, inverse = np.unique(self.own, axis=0, return_inverse=True)
        return replace(self, own=own), inverse

    def _student_moments(self, freedom: Array | float) -> Array:
        location, scale, _ = self.own.T
        inflation = freedom / np.where(freedom > 2, freedom - 2, np.nan)
        return np.array([np.where(freedom > 1, location, np.nan), scale * np.sqrt(inflation)])

    @cached_property
    def _moments(self) -> Array:
        if self.family == STUDENT:
            return self._student_moments(self.own[:, 2])

        def moments(block: slice) -> Array:
            a, b = self.own[block, :1] + self.shared[:, 0], self.own[block, 1:2] + self.shared[:, 1]
            means = a / (a + b) if self.family == BETA else a / b
            variances = means * b / (a + b) / (a + b + 1) if self.family == BETA else means / b
            mean = means @ self.weight
            return np.array([mean, np.sqrt((variances + (means - mean[:, None]) ** 2) @ self.weight)])

        return np.concatenate(thread_map(moments, self._blocks(50_000)), axis=1)

    def mean(self) -> Array:
        return self._moments[0]

    def std(self) -> Array:
        return self._moments[1]

    def _evaluate(
        self, measures: Array, values: Array, scores: Array, baseline: Array = _NO_BASELINE
    ) -> Array:
        """`integrals.evaluate` for arrays that broadcast to (G, k)."""
        asked = np.empty((2, len(self.own), len(measures)))
        asked[0], asked[1] = values, scores

        def run(block: slice) -> Array:
            given = self.family, self.shared, self.weight, self.own[block], baseline
            return integrals.evaluate(*given, measures, asked[0, block], asked[1, block])

        return np.concatenate(thread_map(run, self._blocks(500)))

    def cdf(self, x: Array) -> Array:
        x = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), (len(self.own),)))
        flat = x.reshape(-1, len(self.own)).T
        with np.errstate(divide="ignore"):
            if self.family != STUDENT:
                flat = special.logit(flat.clip(0, 1)) if self.family == BETA else np.log(flat.clip(0))
        return self._evaluate(np.full(flat.shape[1], OWN), flat, np.array(np.nan)).T.reshape(x.shape)

    def ppf(self, q: Array) -> Array:
        q = np.broadcast_to(q, np.broadcast_shapes(np.shape(q), (len(self.own),)))
        flat = q.reshape(-1, len(self.own)).T.clip(1e-14, 1 - 1e-14)
        arms, inverse = self, np.arange(len(flat))
        if np.all(flat == flat[0]):
            (arms, inverse), flat = self._distinct, flat[:1]
        x = arms._evaluate(np.full(flat.shape[1], OWN), flat, special.ndtri(flat))[inverse].T.reshape(q.shape)
        return special.expit(x) if self.family == BETA else np.exp(x) if self.family == GAMMA else x


@dataclass(frozen=True)
class _Tied(Arms):
    """Nodes have every moment, so the marginals' degrees of freedom must say which ones exist."""

    freedom: float

    @cached_property
    def _moments(self) -> Array:
        return self._student_moments(np.array(self.freedom))


_QUESTIONS = np.array([DIFFERENCE, DIFFERENCE, DIFFERENCE, RATIO, RATIO])


def decide(arms: Arms, baseline: int, higher_is_better: bool, levels: Array) -> Decisions:
    """The table of decisions, with intervals between two quantile levels."""
    sign, (location, scale, freedom) = 1.0 if higher_is_better else -1.0, arms.own[baseline]
    best, loss = sum(
        thread_map(
            lambda nodes: contest.best(arms.family, arms.shared[nodes], arms.weight[nodes], arms.own, sign),
            blocks(len(arms.weight), max(2000 // len(arms.own), 1)),
        ),
        np.zeros((2, 1)),
    )
    has_ratio = (
        arms.family != STUDENT
        or special.stdtr(freedom, -location / (scale * arms.shared[:, 1])) @ arms.weight < MAX_NEGATIVE
    )
    values = np.array([0.0, *levels, *(levels if has_ratio else [np.nan, np.nan])])
    scores = special.ndtri(values)
    scores[0] = np.nan
    distinct, inverse = arms._distinct
    below, *ends = distinct._evaluate(_QUESTIONS, values, scores, arms.own[baseline : baseline + 1])[
        inverse
    ].T
    with np.errstate(over="ignore"):
        ratio = np.array(ends[2:]) if arms.family == STUDENT else np.exp(ends[2:])
    mean = arms.mean()
    # A group without a mean may be better by any amount.
    loss = loss + (np.nan if np.isnan(mean).any() and len(mean) > 1 else 0.0)
    beats = 1 - below if higher_is_better else below
    return Decisions(baseline, mean, arms.std(), best, loss, beats, np.array(ends[:2]), ratio)
