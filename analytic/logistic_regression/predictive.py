"""Class probabilities, averaged over posterior draws from either twin."""

import numpy as np
from scipy import special

from bayeszoo.core import design
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.threads import blocks, thread_map

# Below this sd of the logits, the second-order expansion errs by less than 4,000 draws' Monte Carlo error.
_NARROW = 0.3
_CELLS_AT_ONCE, _DRAWS_AT_ONCE = 2**17, 128


class Predictive:
    """From draws (S, ...) of `coef` and `intercept`."""

    def __init__(self, draws: Draws, center: Array, mean: Draws) -> None:
        """`center` (p,) is any point within the data. The draws are shifted to `mean`, which may be more precise."""
        self.center, self.intercept = center, "intercept" in draws
        self.mean = self._parameters({name: np.asarray(values)[None] for name, values in mean.items()})[0]
        self.theta = self._parameters(draws)
        self.theta += self.mean - self.theta.mean(axis=0)
        gaps = (self.theta - self.mean).reshape(len(self.theta), -1) / np.sqrt(len(self.theta))
        self.covariance = (gaps.T @ gaps).reshape(self.mean.shape * 2)

    def _parameters(self, draws: Draws) -> Array:
        """(S, K - 1, P), for the logits against the first class."""
        theta = draws["coef"]
        if self.intercept:
            theta = np.concatenate([(draws["intercept"] + theta @ self.center)[..., None], theta], axis=-1)
        return theta[:, None].copy() if theta.ndim == 2 else theta[:, 1:] - theta[:, :1]

    def log_probabilities(self, X: Array) -> Array:
        """(K, n), for rows (n, p). Each row's result depends on that row alone."""
        rows, (count, size) = design.centred(X, self.center, self.intercept), self.mean.shape
        covariance = np.zeros((count + 1, count + 1, len(rows)))
        for a in range(count):
            half = (rows @ self.covariance[a, :, : a + 1].reshape(size, -1)).reshape(len(rows), a + 1, size)
            covariance[a + 1, 1 : a + 2] = covariance[1 : a + 2, a + 1] = np.einsum("nbj,nj->bn", half, rows)
        result = special.log_softmax(np.vstack([np.zeros(len(rows)), self.mean @ rows.T]), axis=0)
        p = np.exp(result)
        # Var(logit_k - sum_j p_j logit_j), which gives softmax's second derivative along the covariance.
        pulled = np.einsum("abn,bn->an", covariance, p)
        variance = np.einsum("aan->an", covariance) - 2 * pulled + np.sum(p * pulled, axis=0)
        result = special.log_softmax(result + variance / 2, axis=0)
        if (wide := np.flatnonzero(variance.max(axis=0) > _NARROW**2)).size:
            result[:, wide] = np.log(averaged_probabilities(rows[wide], self.theta))
        return result


def averaged_probabilities(rows: Array, theta: Array) -> Array:
    """The mean softmax (K, n) of rows (n, P), under draws (S, K - 1, P) of the logits against the first class."""
    count, size = theta.shape[1:]
    batches = [theta[part].T.reshape(size, -1) for part in blocks(len(theta), _DRAWS_AT_ONCE)]

    def total(part: slice) -> Array:
        own = rows[part]
        return np.sum([_summed_softmax((own @ b).reshape(len(own), count, -1)) for b in batches], axis=0)

    parts = blocks(len(rows), max(_CELLS_AT_ONCE // batches[0].shape[1], 4))
    return np.concatenate(thread_map(total, parts)).T / len(theta)


def _summed_softmax(logits: Array) -> Array:
    """The sum (n, K) over the draws, overwriting logits (n, K - 1, S). Nothing underflows to zero."""
    first = 1.0
    if logits.max() > 600 or logits.min() < -600:
        top = logits.max(axis=1, initial=0.0)
        first, logits = np.exp(-np.minimum(top, 600)), np.maximum(logits - top[:, None], -600)
    odds = np.exp(logits, out=logits)
    share = 1 / (first + odds.sum(axis=1))
    return np.column_stack([np.sum(first * share, axis=-1), np.matvec(odds, share)])
