"""What is decided about groups, and how draws estimate it. `analytic.decision` finds the same by quadrature."""

from dataclasses import dataclass

import numpy as np

from bayeszoo.core.records import Array
from bayeszoo.core.threads import blocks, thread_map

#: A ratio is given only to a baseline that is negative with less than this probability.
MAX_NEGATIVE = 1e-3

COLUMNS = (
    "mean",
    "sd",
    "prob_best",
    "expected_loss",
    "prob_beats_baseline",
    "difference",
    "difference_lb",
    "difference_ub",
    "ratio",
    "ratio_lb",
    "ratio_ub",
)


@dataclass(frozen=True)
class Decisions:
    """Arrays over G groups: the posterior's mean and sd, P(best), the expected loss, and P(beats the baseline).

    `difference` and `ratio` are intervals, (2, G); `ratio` is NaN where it has no meaning.
    """

    baseline: int
    mean: Array
    sd: Array
    best: Array
    loss: Array
    beats: Array
    difference: Array
    ratio: Array

    def table(self) -> Array:
        """(G, COLUMNS). The baseline's row compares it with itself."""
        base = self.mean[self.baseline]
        unit = base if base > 0 and not np.isnan(self.ratio[0, 0]) else np.nan
        own = self.mean, self.sd, self.best, self.loss, self.beats
        table = np.array([*own, self.mean - base, *self.difference, self.mean / unit, *self.ratio]).T
        table[self.baseline, 4:] = [np.nan, 0, 0, 0, *[unit / unit] * 3]
        return table


def _outcomes(values: Array, baseline: int, higher_is_better: bool) -> tuple[Array, Array, Array]:
    """For draws (G, ...): whether each group is best, its loss, and whether it beats the baseline. Ties are split."""
    signed = values if higher_is_better else -values
    loss = signed.max(axis=0) - signed
    tied = loss == 0
    return tied / tied.sum(axis=0), loss, np.heaviside(signed - signed[baseline], 0.5)


def from_draws(values: Array, baseline: int, higher_is_better: bool, levels: Array) -> Decisions:
    """The table of decisions from joint draws (G, draw)."""
    base = values[baseline]
    with np.errstate(all="ignore"):
        best, loss, beats = (part.mean(axis=1) for part in _outcomes(values, baseline, higher_is_better))
        difference = np.quantile(values - base, levels, axis=1)
        # Draws that underflow to 0 give infinite ratios, between which nothing can be interpolated.
        ratio = np.quantile(np.where(values == base, 1, values / base), levels, axis=1, method="nearest")
    if not np.mean(base < 0) < MAX_NEGATIVE:
        ratio[:] = np.nan
    return Decisions(
        baseline, values.mean(axis=1), values.std(axis=1, ddof=1), best, loss, beats, difference, ratio
    )


def ranks(draws: Array, higher_is_better: bool, rng: np.random.Generator) -> Array:
    """Each group's place in each of the joint draws (draw, G), where 1 is best."""
    groups = draws.shape[1]
    # Draws that round to one number must not be ranked by their labels.
    shuffle, result = rng.permutation(groups), np.empty(draws.shape, np.int32)

    def fill(run: slice) -> None:
        order = np.argsort((-1 if higher_is_better else 1) * draws[run][:, shuffle])
        np.put_along_axis(result[run], shuffle[order], np.arange(1, groups + 1), axis=1)

    thread_map(fill, blocks(len(draws), 500_000 // groups + 1))
    return result
