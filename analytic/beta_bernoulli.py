"""A proportion in each of G groups.

    p ~ Beta(alpha, beta),   successes ~ Binomial(trials, p)

This is the Dirichlet-multinomial over (success, failure), so after s successes and f failures the posterior is
Beta(alpha + s, beta + f), with mean (alpha + s) / (alpha + beta + s + f). The update, the evidence and the
Beta-binomial predictive are those of `analytic.dirichlet_multinomial`; here only the first share is kept.
"""

from scipy import stats

from bayeszoo.analytic import dirichlet_multinomial
from bayeszoo.core.counts import Dirichlet
from bayeszoo.core.reference import Reference


def reference(posterior: Dirichlet) -> Reference:
    """The posterior of `p`, (G,), from concentrations (G, 2)."""
    return Reference(
        {"p": stats.beta(*posterior.concentration.T)},
        lambda rng, size: {"p": dirichlet_multinomial.draw(posterior, rng, size)[..., 0]},
    )
