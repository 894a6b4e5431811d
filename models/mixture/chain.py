"""One chain of Gibbs draws, and the warm-up that sets the number of sweeps between them."""

import numpy as np

from bayeszoo.core.mixture.conjugate import Hyper
from bayeszoo.core.mixture.sweep import Components, Rows
from bayeszoo.core.records import Array
from bayeszoo.models.mixture.sweeps import path

_WINDOWS, _SHORTEST_WINDOW = 3, 20


class Chain:
    """Goes on from `components`. Its first `tune` draws may raise `sweeps` from the fewest to the most."""

    components: Components

    def __init__(self, rows: Rows, rng: np.random.Generator, tune: int, fewest: int, most: int) -> None:
        self.rows, self.rng, self.tune, self.sweeps, self._most = rows, rng, tune, fewest, most
        self.made = 0
        self._window: list[Array] = []

    def draw(self, prior: Hyper, count: int = 1) -> Components:
        """The next `count` draws (draw, ...), or fewer, where a window or the warm-up ends."""
        span, warming = max(self.tune // _WINDOWS, _SHORTEST_WINDOW), self.made < self.tune
        if warming:
            count = min(count, span - self.made % span, self.tune - self.made)
        drawn = path(self.rows, self.components, prior, self.rng, self.sweeps, count)
        self.components, self.made = Components(*(part[-1] for part in drawn)), self.made + count
        if warming and self.sweeps < self._most:
            self._window.append(np.hstack([drawn.weight, drawn.mean.reshape(count, -1)]))
            if self.made % span == 0:
                self._adapt(np.concatenate(self._window))
        return drawn

    def _adapt(self, window: Array) -> None:
        """Multiply the sweeps by the longest autocorrelation time that a window (draw, quantity) shows."""
        series = window - window.mean(axis=0)
        slowest = np.max((series[1:] * series[:-1]).sum(axis=0) / np.maximum((series**2).sum(axis=0), 1e-300))
        # The largest of many estimates is too high by about two standard errors.
        slowest -= 2 * (1 - slowest**2) / np.sqrt(len(series))
        wanted = round(self.sweeps * (1 + slowest) / (1 - slowest))
        self.sweeps, self._window = max(self.sweeps, min(wanted, self._most)), []
