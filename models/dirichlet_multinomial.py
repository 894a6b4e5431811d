"""Shares of K categories in each of G groups.

    p ~ Dirichlet(a),   counts ~ Multinomial(n, p)

NUTS samples the stick-breaking form: category k takes a fraction v_k ~ Beta(a_k, a_(k+1) + ... + a_K) of what
the earlier ones left. The likelihood factorises over the fractions too, so they stay independent however uneven
the counts are, and the graph is the Beta-Bernoulli one.
"""

from collections.abc import Mapping

import numpy as np
import pymc as pm
from scipy.special import expit

from bayeszoo.core.counts import Counts, Dirichlet
from bayeszoo.core.records import Array, Draws
from bayeszoo.core.threads import thread_map
from bayeszoo.models import beta_bernoulli
from bayeszoo.models.nuts import Target
from bayeszoo.models.rows import Rows


def _sticks(amounts: Array) -> Array:
    """Each category's amount beside that of all later ones: (..., K) to (N, 2)."""
    later = amounts[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return np.stack([amounts[..., :-1].ravel(), later.ravel()], axis=1)


def _shares(log_odds: Array) -> Array:
    """From the sticks' log odds (chain, draw, ..., K - 1) to the shares (chain, draw, ..., K)."""
    shares = np.ones((*log_odds.shape[:-1], log_odds.shape[-1] + 1))

    def fill(chain: int) -> None:
        shares[chain, ..., 1:] = expit(-log_odds[chain]).cumprod(axis=-1)
        shares[chain, ..., :-1] *= expit(log_odds[chain])

    thread_map(fill, range(len(shares)))
    return shares


def tables(parts: Mapping[str, tuple[Dirichlet, Counts]]) -> Target:
    """Any number of named variables, each an array (..., K) of Dirichlet rows with its own K."""
    shapes = {name: data.counts[..., 1:].shape for name, (_, data) in parts.items()}

    def finish(log_odds: Array) -> Draws:
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])
        return {
            name: _shares(part.reshape(log_odds.shape[:2] + shapes[name]))
            for name, part in zip(shapes, np.split(log_odds, ends[:-1], axis=2), strict=True)
        }

    priors = [_sticks(np.broadcast_to(p.concentration, data.counts.shape)) for p, data in parts.values()]
    counts = [_sticks(data.counts) for _, data in parts.values()]
    constant = sum(data.log_constant for _, data in parts.values())
    return beta_bernoulli.proportions(
        Dirichlet(np.concatenate(priors)), Counts(np.concatenate(counts), constant), finish
    )


def target(prior: Dirichlet, data: Counts) -> Target:
    """The model on each group's counts, (G, K)."""
    return tables({"p": (prior, data)})


def model(prior: Dirichlet, y: Array, rows: Rows) -> pm.Model:
    """The row-by-row model, for category numbers (n,) or rows of counts (n, K)."""
    with rows.model() as result:
        p = rows.pick(pm.Dirichlet("p", rows.per_group(prior.concentration), dims=rows.dims("category")))
        if y.ndim == 1:
            rows.observe(pm.Categorical, "y", y, p=p)
        else:
            rows.observe(pm.Multinomial, "y", y, "category", n=y.sum(axis=1).astype(np.int64), p=p)
    return result
